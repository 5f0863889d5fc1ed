"""Submissions: files of predictions read as runs, and `claimtasks submit`, which writes one."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.predictions import Matched, OtherFormatError, Predictions
from lm_eval_claimtasks.analysis.reading.runs import Run, Sample
from lm_eval_claimtasks.core.claims import Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.core.readers import CUSTOM_DATA
from lm_eval_claimtasks.files.disk import write_atomically
from lm_eval_claimtasks.tasks.catalog import main_tasks
from lm_eval_claimtasks.tasks.spec import TaskSpec


def read_submission(
    path: Path,
    named: Sequence[TaskSpec],
    beside: Sequence[Run],
    options: Options,
    include_path: Path | None = None,
) -> Run:
    """A file does not name its task, so it takes the first of those that best match its ids.

    The tasks of the runs `beside` it come first, with their data; then the `named` ones, or else
    each benchmark's main ones.
    """
    theirs = [(run.spec, run.options(options)) for run in beside]
    places = dict.fromkeys([*(place for _, place in theirs), options])
    others = [
        pair
        for pair in product(named or main_tasks(options, include_path), places)
        if pair not in theirs
    ]
    candidates = [
        *((spec, partial(Matched.of, path, spec, place)) for spec, place in theirs),
        *((run.spec, partial(_on_claims_of, path, run)) for run in beside if not run.release),
        *((spec, partial(Matched.of, path, spec, place)) for spec, place in others),
    ]
    matched = _best_match(candidates)
    spec, split, claims = matched.spec, matched.split, matched.claims
    labels = {(claim.id, claim.label) for claim in claims}
    for run in beside:
        # Labels may come without the claims' text, which a run on the same claims has.
        if {(record.claim.id, record.claim.label) for record in run.records} == labels:
            claims = [record.claim for record in run.records]
            break
    unanswered = [f"{len(matched.missing):,} claims left out"] if matched.missing else []
    unanswered += [f"{len(matched.unreadable):,} without a label"] if matched.unreadable else []
    guessed = [] if named else [f"The file names no task. It was read as {spec.name}; see --task."]
    return Run(
        model=path.stem,
        spec=spec,
        source=path,
        samples=[Sample(record) for record in matched.predictions.on(claims)],
        official=False,
        release=split.release,
        size=split.size,
        data_folder=matched.folder,
        notes=[*split.describe(len(claims)), *unanswered],
        remarks=[*guessed, *matched.remarks],
        submission=True,
        own_options=matched.options,
    )


def _on_claims_of(path: Path, run: Run) -> Matched:
    """A run on the user's own claims has their labels, wherever their file or YAML is by now."""
    split = Split([record.claim for record in run.records], run.size, None, (CUSTOM_DATA,))
    predictions = Predictions.read(path, run.spec)
    return Matched(predictions, run.spec, run.own_options, run.data_folder, split)


def _best_match(candidates: Iterable[tuple[TaskSpec, Callable[[], Matched]]]) -> Matched:
    matches, errors, home = [], [], None
    for spec, match in candidates:
        if home not in (None, (spec.benchmark_name, spec.split)):
            continue  # Its split is found, and another's labels may need a download.
        try:
            matches.append(matched := match())
        except ClaimTasksError as error:
            errors.append(error)
            continue
        if 2 * len(matched.ignored) < len(matched.predictions.by_id):
            home = spec.benchmark_name, spec.split
    if matches:
        return max(matches, key=_overlap)
    telling = min(errors, key=lambda error: isinstance(error, OtherFormatError))
    raise ClaimTasksError(f"{telling}\nIf the file is for another task, name it with --task.")


def _overlap(matched: Matched) -> float:
    claims = len(matched.claims)
    return (claims - len(matched.missing)) / (claims + len(matched.ignored))


def write_submission(run: Run, path: Path) -> list[str]:
    """Returns what the user must know before sending the file."""
    if not (form := run.spec.setting.submission):
        raise ClaimTasksError(f"{run.spec.name} is not a task of a shared task.")
    records = sorted((sample.record for sample in run.samples), key=lambda record: record.claim.id)
    # An empty label counts as wrong. A row left out would be dropped from the official F1.
    rows = [{form.id_field: r.claim.id, form.label_field: r.prediction or ""} for r in records]
    write_atomically(path, json.dumps(rows, indent=2) + "\n")
    remarks = [f"Wrote {len(rows):,} rows to {path}.", *run.remarks]
    if unanswered := [record.claim.id for record in records if record.prediction is None]:
        remarks.append(
            f"{len(unanswered):,} unanswered, left with an empty label: {first_few(unanswered, 10)}"
        )
    if run.marks:
        remarks.append(f"About the run: {'; '.join(run.marks)}.")
    if run.spec.split == "test" and all(record.claim.label for record in records):
        remarks.append(f"It has labelled rows only. For all rows: {flag('include_unlabelled')}")
    return remarks
