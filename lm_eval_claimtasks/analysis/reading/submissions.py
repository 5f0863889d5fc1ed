"""A file of predictions as a run. The file does not name its task, so its ids decide."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.prediction_rows import OtherFormatError
from lm_eval_claimtasks.analysis.reading.predictions import Matched, Predictions
from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import CUSTOM_DATA
from lm_eval_claimtasks.tasks.catalog import main_tasks
from lm_eval_claimtasks.tasks.spec import TaskSpec


@dataclass(frozen=True)
class _Candidate:
    """A task and a source of its labels that the file may be for."""

    spec: TaskSpec
    match: Callable[[], Matched]
    is_of_a_run: bool


def read_submission(
    path: Path,
    named: Sequence[TaskSpec],
    beside: Sequence[Run],
    options: Options,
    include_path: Path | None = None,
) -> Run:
    """The tasks of the runs `beside` it are tried first, with their data.

    Then come the `named` tasks, or else each benchmark's main ones.
    """
    tasks = named or main_tasks(options, include_path)
    try:
        matched = _best_match(_candidates(path, tasks, beside, options))
    except ClaimTasksError as error:
        if named:
            raise
        advice = "If the file is for another task, name it with --task."
        raise ClaimTasksError(f"{error}\n{advice}") from None
    run = matched.as_run(_fullest_claims(matched, beside), options.evidence)
    notes, remarks = list(run.notes), list(run.remarks)
    if matched.unreadable:
        notes.append(f"{len(matched.unreadable):,} without a label")
    if not named:
        remarks.insert(0, f"The file names no task. It was read as {run.spec.name}; see --task.")
    # The options came from another run, whose model this is not.
    own_options = run.own_options.model_copy(update={"model_id": None})
    return replace(run, notes=notes, remarks=remarks, own_options=own_options)


def _candidates(
    path: Path, tasks: Sequence[TaskSpec], beside: Sequence[Run], options: Options
) -> Iterator[_Candidate]:
    of_runs = [(run.spec, run.options(options)) for run in beside]
    for spec, place in of_runs:
        yield _Candidate(spec, partial(Matched.of, path, spec, place), is_of_a_run=True)
    for run in beside:
        if not run.release:
            yield _Candidate(run.spec, partial(_on_claims_of, path, run), is_of_a_run=True)
    places = dict.fromkeys([*(place for _, place in of_runs), options])
    for spec, place in product(tasks, places):
        if (spec, place) not in of_runs:
            yield _Candidate(spec, partial(Matched.of, path, spec, place), is_of_a_run=False)


def _on_claims_of(path: Path, run: Run) -> Matched:
    """A run on the user's own claims has their labels, even if their file or YAML is gone."""
    split = Split(run.plain_claims, run.size, None, (CUSTOM_DATA,))
    predictions = Predictions.read(path, run.spec)
    return Matched(predictions, run.spec, run.own_options, run.data_folder, split)


def _best_match(candidates: Iterable[_Candidate]) -> Matched:
    matches, errors, found_split = [], [], None
    for candidate in candidates:
        split = candidate.spec.benchmark_name, candidate.spec.split
        if found_split not in (None, split):
            continue  # Another split's labels may need a download.
        try:
            matched = candidate.match()
        except ClaimTasksError as error:
            errors.append(error)
            continue
        matches.append((_fit(matched, candidate.is_of_a_run), matched))
        if len(matched.ignored) < len(matched.predictions.by_id) / 2:
            found_split = split
    if matches:
        return max(matches, key=lambda match: match[0])[1]
    # A fault in a file of the right format says more than "wrong format" does.
    raise min(errors, key=lambda error: isinstance(error, OtherFormatError))


def _fit(matched: Matched, is_of_a_run: bool) -> tuple[int, ...]:
    """A sort key for the candidates. The largest is the best."""
    found = len(matched.claims) - len(matched.missing)
    missing = max(0, matched.split.size - found)
    # The last part prefers the whole split to a pilot's claims.
    return found, missing == 0, is_of_a_run, -missing, len(matched.claims)


def _fullest_claims(matched: Matched, beside: Sequence[Run]) -> Sequence[Claim]:
    """Gold labels may come without the claims' text, which a run on the same claims has."""
    labels = {claim.id: claim.label for claim in matched.claims}
    for run in beside:
        if not run.control and {c.id: c.label for c in run.plain_claims} == labels:
            return run.plain_claims
    return matched.claims
