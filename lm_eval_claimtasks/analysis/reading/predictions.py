"""Files of predictions: a submission, a CSV or a samples file, matched with a task's labels."""

import re
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.samples import MAX_SAMPLES_BYTES, SamplesFile, json_lines
from lm_eval_claimtasks.core.answers import Meaning
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few, refuse
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import parse_json, read_text, tidy
from lm_eval_claimtasks.files.sheets import NoHeaderError, Sheet, as_id, column_name, from_text
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.claim_table import spelling
from lm_eval_claimtasks.tasks.spec import TaskSpec

_LABEL_FIELDS = ("prediction", "predicted_label", "pred_label")
_HEADER_WITHIN_CHARS = 10_000

Spellings = Mapping[str, Meaning]


class OtherFormatError(ClaimTasksError):
    """The file lacks this task's fields, and may be another task's."""


@dataclass(frozen=True)
class Predictions:
    path: Path
    by_id: Mapping[str, Record]
    """Their claims have only what the file says of them."""
    logged: SamplesFile | None = None

    @classmethod
    def read(
        cls,
        path: Path,
        spec: TaskSpec,
        filter_name: str | None = None,
        spellings: Spellings | None = None,
    ) -> "Predictions":
        text = read_text(path, MAX_SAMPLES_BYTES)
        logged, spellings = None, spellings or {}
        if is_samples_file(text):
            logged = SamplesFile.read(path, spec, filter_name)
            records = [sample.record for sample in logged.samples]
        elif re.match(r"\s*[\[{]", text):
            records = _from_json(text, path, spec, spellings)
        else:
            records = _from_csv(text[:_HEADER_WITHIN_CHARS], path, spec, spellings)
        refuse(
            (name for name, count in Counter(r.claim.id for r in records).items() if count > 1),
            f"{path} has duplicate ids",
            "Keep one prediction for each.",
        )
        return cls(path, {record.claim.id: record for record in records}, logged)

    def on(self, claims: Iterable[Claim]) -> list[Record]:
        """A claim that the file leaves out has no answer."""
        return [
            Record(claim, given.prediction, given.reply, replies=given.replies)
            if (given := self.by_id.get(claim.id))
            else Record(claim, None)
            for claim in claims
        ]


@dataclass(frozen=True)
class Matched:
    """A file's predictions beside the labels of a task."""

    predictions: Predictions
    spec: TaskSpec
    options: Options
    folder: Path
    split: Split

    @classmethod
    def of(
        cls, path: Path, spec: TaskSpec, options: Options, filter_name: str | None = None
    ) -> "Matched":
        spec = spec.fitted(options)
        reader = spec.reader(options)
        predictions = Predictions.read(path, spec, filter_name, reader.spellings)
        return cls(predictions, spec, options, reader.folder, reader.gold(not predictions.logged))

    def __post_init__(self) -> None:
        misfit = f"{self.predictions.path} does not fit {self.spec.name} in {self.folder}"
        by_id = self.predictions.by_id
        shared = [(claim, by_id[claim.id].claim) for claim in self.claims if claim.id in by_id]
        if not shared:
            raise ClaimTasksError(
                f"{misfit}: they share no id. Check the task and the data folder."
            )
        refuse(
            (c.id for c, given in shared if c.text and given.text not in ("", c.text)),
            f"{misfit}: the same ids stand for other claims",
            "Use the data folder of the run.",
        )

    @cached_property
    def claims(self) -> Sequence[Claim]:
        return [claim for claim in self.split.claims if claim.label]

    @property
    def missing(self) -> list[str]:
        return [claim.id for claim in self.claims if claim.id not in self.predictions.by_id]

    @property
    def ignored(self) -> list[str]:
        return sorted(self.predictions.by_id.keys() - {claim.id for claim in self.claims})

    @property
    def unreadable(self) -> list[str]:
        given = (self.predictions.by_id.get(claim.id) for claim in self.claims)
        return [record.claim.id for record in given if record and record.prediction is None]

    @property
    def remarks(self) -> list[str]:
        kinds = {
            "claims have no prediction and count as wrong": self.missing,
            "predictions are none of the task's labels and count as wrong": self.unreadable,
            "predictions are for ids with no label and are not scored": self.ignored,
        }
        return [f"{len(ids):,} {what}: {first_few(ids)}" for what, ids in kinds.items() if ids]


def is_samples_file(text: str) -> bool:
    return bool(re.match(r'\s*\{[^\n]*"filtered_resps"\s*:', text))


def _from_json(text: str, path: Path, spec: TaskSpec, spellings: Spellings) -> list[Record]:
    rows: list[tuple[str, Any]]
    if re.match(r"\s*\{.*\}", text):
        rows = list(json_lines(text, path))
    else:
        content = parse_json(text, path)
        listed = content if isinstance(content, list) else [content]
        rows = [(f"row {count}", row) for count, row in enumerate(listed, 1)]
    keys = {key for _, row in rows if isinstance(row, dict) for key in row}
    id_field, label_field = _fields(spec, keys) or _usual_fields(spec)
    faults = [
        place
        for place, row in rows
        if not (isinstance(row, dict) and type(row.get(id_field)) in (str, int))
        or label_field not in row
    ]
    cure = f"For {spec.name}, each needs {id_field} and {label_field}."
    if rows and len(faults) == len(rows):
        raise OtherFormatError(f"{path} has no predictions ({first_few(faults)}). {cure}")
    refuse(faults, f"{path} has faulty rows", cure)
    given = [(str(row[id_field]), row[label_field]) for _, row in rows]
    if not (spec.setting.submission and (id_field, label_field) == _usual_fields(spec)):
        return _parsed(((name, str(label), "") for name, label in given), spec, spellings)
    # Labels stand as they are: to a shared task's organisers, any other spelling is wrong.
    labels = spec.setting.labels
    return [_record(name, label if label in labels else None) for name, label in given]


def _from_csv(head: str, path: Path, spec: TaskSpec, spellings: Spellings) -> list[Record]:
    top_cells = set(map(column_name, re.split(r"[,;\t|\r\n]", head)))
    if fields := _fields(spec, top_cells):
        name, label = fields
        rows = [cells for _, cells in Sheet.read(path, fields).rows()]
        try:
            given = [
                (as_id(from_text(r[name]), name), r[label], r.get("explanation", "")) for r in rows
            ]
        except ValueError as error:
            raise ClaimTasksError(f"{path}: {error}. Save that column as text.") from None
        return _parsed(given, spec, spellings)
    if authors_sheet := spec.benchmark.prediction_sheet:
        try:
            return _parsed(authors_sheet(path), spec, spellings)
        except NoHeaderError as error:
            raise OtherFormatError(error) from None
    columns = " and ".join(_usual_fields(spec))
    raise OtherFormatError(f"{path} has no predictions. For {spec.name}, it needs {columns}.")


def _usual_fields(spec: TaskSpec) -> tuple[str, str]:
    shared = spec.setting.submission
    return (shared.id_field, shared.label_field) if shared else ("id", _LABEL_FIELDS[0])


def _fields(spec: TaskSpec, names: Container[str]) -> tuple[str, str] | None:
    """The names that the file has for a claim's id and for its prediction."""
    usual_id, usual_label = _usual_fields(spec)
    id_field = next((name for name in (usual_id, "id") if name in names), None)
    label_field = next((name for name in (usual_label, *_LABEL_FIELDS) if name in names), None)
    return (id_field, label_field) if id_field and label_field else None


def _parsed(
    given: Iterable[tuple[str, str, str]], spec: TaskSpec, spellings: Spellings
) -> list[Record]:
    answers = spec.setting.answers

    def read(cell: str) -> str | None:
        meaning = spellings.get(spelling(cell))
        return answers.meanings.get(meaning) if meaning else parse_label(cell, answers)

    return [_record(name, read(label), reply) for name, label, reply in given]


def _record(name: str, prediction: str | None, reply: str = "") -> Record:
    return Record(Claim(tidy(name), None, ""), prediction, reply)
