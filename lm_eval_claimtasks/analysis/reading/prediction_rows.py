"""The rows of a CSV, JSON or JSON Lines file of predictions, as they are written."""

import math
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.reading.samples import json_lines
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few, refuse
from lm_eval_claimtasks.files.disk import parse_json, tidy
from lm_eval_claimtasks.files.sheets import NoHeaderError, Sheet, as_id, column_name, from_text
from lm_eval_claimtasks.tasks.spec import TaskSpec

_LABEL_FIELDS = ("prediction", "predicted_label", "pred_label")
_HEADER_WITHIN_CHARS = 10_000
_NO_VALUE = ("", "na", "n/a", "nan", "null", "none")


class OtherFormatError(ClaimTasksError):
    """The file lacks this task's fields, and may be another task's."""


@dataclass(frozen=True)
class PredictionRow:
    id: str
    label: str
    probability: str = ""
    reasoning: str = ""
    explanation: str = ""
    is_exact: bool = False
    """Whether it is in a shared task's own format, where any other spelling of a label is wrong."""


def prediction_rows(text: str, path: Path, spec: TaskSpec) -> list[PredictionRow]:
    if re.match(r"\s*[\[{]", text):
        return _from_json(text, path, spec)
    return _from_csv(text[:_HEADER_WITHIN_CHARS], path, spec)


def read_probability(written: str) -> float | None:
    """As in 0.85, 0,85 or 85%; None for an empty cell. Raises ValueError unless it is 0 to 1."""
    if written.lower() in _NO_VALUE:
        return None
    number = float(written.removesuffix("%").replace(",", "."))
    if written.endswith("%"):
        number /= 100
    if not 0 <= number <= 1:
        raise ValueError(written)
    return number


def _from_json(text: str, path: Path, spec: TaskSpec) -> list[PredictionRow]:
    objects = {place: _with_column_names(row) for place, row in _json_objects(text, path)}
    keys = {key for row in objects.values() for key in row}
    id_field, label_field = fields = _fields(spec, keys) or _usual_fields(spec)
    faults = [
        place
        for place, row in objects.items()
        if type(row.get(id_field)) not in (str, int, float) or label_field not in row
    ]
    advice = f"For {spec.name}, each needs {id_field} and {label_field}."
    if objects and len(faults) == len(objects):
        raise OtherFormatError(f"{path} has no predictions ({first_few(faults)}). {advice}")
    refuse(faults, f"{path} has faulty rows", advice)
    is_exact = spec.setting.submission is not None and fields == _usual_fields(spec)
    return [
        _row(_text(row[id_field]), row, label_field, is_exact=is_exact) for row in objects.values()
    ]


def _json_objects(text: str, path: Path) -> list[tuple[str, Any]]:
    if re.match(r"\s*\{.*\}", text):
        return list(json_lines(text, path))
    content = parse_json(text, path)
    listed = content if isinstance(content, list) else [content]
    return [(f"row {count}", row) for count, row in enumerate(listed, 1)]


def _with_column_names(row: object) -> dict[str, Any]:
    if not isinstance(row, dict):
        return {}
    return {column_name(key): value for key, value in row.items()} | row


def _from_csv(head: str, path: Path, spec: TaskSpec) -> list[PredictionRow]:
    top_cells = set(map(column_name, re.split(r"[,;\t|\r\n]", head)))
    if fields := _fields(spec, top_cells):
        id_field, label_field = fields
        rows = [cells for _, cells in Sheet.read(path, fields).rows()]
        try:
            return [_row(as_id(from_text(r[id_field]), id_field), r, label_field) for r in rows]
        except ValueError as error:
            raise ClaimTasksError(f"{path}: {error}. Save that column as text.") from None
    if authors_sheet := spec.benchmark.prediction_sheet:
        try:
            return [_row(name, cells, "predicted_label") for name, cells in authors_sheet(path)]
        except NoHeaderError as error:
            raise OtherFormatError(error) from None
    columns = " and ".join(_usual_fields(spec))
    raise OtherFormatError(f"{path} has no predictions. For {spec.name}, it needs {columns}.")


def _row(
    name: str, cells: Mapping[str, Any], label_field: str, is_exact: bool = False
) -> PredictionRow:
    return PredictionRow(
        id=tidy(name),
        label=_text(cells[label_field]),
        probability=_text(cells.get("probability")).strip(),
        reasoning=_text(cells.get("reasoning")),
        explanation=_text(cells.get("explanation")),
        is_exact=is_exact,
    )


def _text(cell: object) -> str:
    """pandas writes a missing value as NaN, and then the column's whole numbers as floats."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def _usual_fields(spec: TaskSpec) -> tuple[str, str]:
    shared = spec.setting.submission
    return (shared.id_field, shared.label_field) if shared else ("id", _LABEL_FIELDS[0])


def _fields(spec: TaskSpec, names: Container[str]) -> tuple[str, str] | None:
    """The names that the file has for a claim's id and for its prediction."""
    usual_id, usual_label = _usual_fields(spec)
    id_field = next((name for name in (usual_id, "id") if name in names), None)
    label_field = next((name for name in (usual_label, *_LABEL_FIELDS) if name in names), None)
    return (id_field, label_field) if id_field and label_field else None
