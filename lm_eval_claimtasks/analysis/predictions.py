"""`claimtasks score` and `claimtasks submit`: predictions saved outside a live run."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.analysis.runs import MAX_SAMPLES_BYTES, Run, read_samples
from lm_eval_claimtasks.benchmarks.catalog import TaskSpec
from lm_eval_claimtasks.benchmarks.climateviz.rows import read_rows
from lm_eval_claimtasks.benchmarks.sciclaimeval.benchmark import SciClaimEvalReader, subtask_of
from lm_eval_claimtasks.claims import Claim, Reader, Split
from lm_eval_claimtasks.errors import ClaimTasksError, first_few, refuse
from lm_eval_claimtasks.files.disk import parse_json, read_text, write_atomically
from lm_eval_claimtasks.options import Options, flag
from lm_eval_claimtasks.scoring.bootstrap import Estimate, estimate
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record, with_overlap

_ID_FIELDS = {1: "claim_id", 2: "sample_id"}


@dataclass(frozen=True)
class Answer:
    id: str
    prediction: str | None
    reply: str = ""
    claim_text: str = ""


@dataclass(frozen=True)
class Scored:
    estimates: dict[str, Estimate]
    claims: int
    missing: list[str]
    unreadable: list[str]
    ignored: list[str]
    notes: list[str]

    def as_json(self) -> dict[str, object]:
        values = {metric: found.value for metric, found in self.estimates.items()}
        errors = {f"{metric}_stderr": found.stderr for metric, found in self.estimates.items()}
        ids = {"missing_ids": self.missing, "ignored_ids": self.ignored}
        return {**values, **errors, "claims": self.claims, "notes": self.notes, **ids}

    @property
    def remarks(self) -> list[str]:
        kinds = {
            "claims have no prediction and count as wrong": self.missing,
            "predictions are none of the task's labels and count as wrong": self.unreadable,
            "predictions are for ids with no label and are not scored": self.ignored,
        }
        return [f"{len(ids):,} {what}: {first_few(ids)}" for what, ids in kinds.items() if ids]


def score_file(spec: TaskSpec, path: Path, options: Options) -> Scored:
    answers, is_submission = read_answers(spec, path)
    refuse(
        (name for name, copies in Counter(answer.id for answer in answers).items() if copies > 1),
        f"{path} has duplicate ids",
        "Keep one prediction for each.",
    )
    by_id = {answer.id: answer for answer in answers}
    reader = spec.reader(options)
    split = _gold(reader, is_submission)
    claims = [claim for claim in split.claims if claim.label]
    _require_same_claims(claims, by_id, f"{path} does not fit {spec.name} in {reader.folder}")
    references = reader.references(claims) if spec.setting.explained else None
    if references and references.lacks:
        raise ClaimTasksError(f"{spec.name}: {' '.join(references.lacks)}")
    nothing = Answer("", None)
    records = [
        Record(claim, (answer := by_id.get(claim.id, nothing)).prediction, answer.reply)
        for claim in (references.claims if references else claims)
    ]
    tally = Tally(with_overlap(records, spec.triplet_scorer(options)), spec.setting.labels)
    return Scored(
        estimate(tally, spec.metrics),
        len(claims),
        [claim.id for claim in claims if claim.id not in by_id],
        [r.claim.id for r in records if r.claim.id in by_id and r.prediction is None],
        sorted(by_id.keys() - {claim.id for claim in claims}),
        [*split.describe(len(claims)), *(references.notes if references else ())],
    )


def read_answers(spec: TaskSpec, path: Path) -> tuple[list[Answer], bool]:
    """The file's answers, and whether it is a shared-task submission."""
    text = read_text(path, MAX_SAMPLES_BYTES).lstrip()
    if text.startswith("["):
        return _submitted(spec, parse_json(text, path), path), True
    if text.startswith("{"):
        records = [sample.record for sample in read_samples(path, spec)]
        return [Answer(r.claim.id, r.prediction, r.reply, r.claim.text) for r in records], False
    return [
        Answer(
            row.claim.id,
            parse_label(row.cells["predicted_label"], spec.setting.answers),
            row.cells.get("explanation", ""),
        )
        for row in read_rows(path, ("predicted_label",))
    ], False


def _submitted(spec: TaskSpec, rows: Sequence[object], path: Path) -> list[Answer]:
    """Labels stand as they are: to the organisers, any other spelling is a wrong answer."""
    field, labels = _ID_FIELDS[subtask_of(spec.setting)], spec.setting.labels
    answers, faults = [], []
    for number, row in enumerate(rows, 1):
        if isinstance(row, dict) and isinstance(row.get(field), str) and "pred_label" in row:
            label = row["pred_label"]
            answers.append(Answer(row[field], label if label in labels else None))
        else:
            faults.append(f"row {number}")
    refuse(
        faults, f"{path} has faulty rows", f"For {spec.name}, each needs {field} and pred_label."
    )
    return answers


def _gold(reader: Reader, is_submission: bool) -> Split:
    if isinstance(reader, SciClaimEvalReader) and (is_submission or not reader.files.has_input()):
        return reader.leaderboard_split()
    return reader.split()


def _require_same_claims(claims: Sequence[Claim], answers: dict[str, Answer], what: str) -> None:
    shared = [(claim, answers[claim.id]) for claim in claims if claim.id in answers]
    if not shared:
        raise ClaimTasksError(f"{what}: they share no id. Check the task and the data folder.")
    refuse(
        (c.id for c, answer in shared if c.text and answer.claim_text not in ("", c.text)),
        f"{what}: the same ids stand for other claims",
        "Use the data folder of the run.",
    )


def write_submission(run: Run, path: Path) -> list[str]:
    """Returns what the user must know before sending the file."""
    if run.spec.benchmark_name != "sciclaimeval":
        raise ClaimTasksError(f"{run.spec.name} is not a task of the SciClaimEval shared task.")
    field = _ID_FIELDS[subtask_of(run.spec.setting)]
    records = sorted((sample.record for sample in run.samples), key=lambda record: record.claim.id)
    # An empty label counts as wrong. A row left out would be dropped from the official F1.
    rows = [{field: record.claim.id, "pred_label": record.prediction or ""} for record in records]
    write_atomically(path, json.dumps(rows, indent=2) + "\n")
    remarks = [f"Wrote {len(rows):,} rows to {path}."]
    if unanswered := [record.claim.id for record in records if record.prediction is None]:
        remarks.append(
            f"{len(unanswered):,} unanswered, left with an empty label: {first_few(unanswered, 10)}"
        )
    if run.notes:
        remarks.append(f"About the run: {'; '.join(run.notes)}.")
    if run.spec.split == "test" and all(record.claim.label for record in records):
        remarks.append(f"It has labelled rows only. For all rows: {flag('include_unlabelled')}")
    return remarks
