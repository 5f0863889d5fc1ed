"""Turn a row of a user's data into a claim's fields, and keep its label out of the prompt."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from lm_eval_claimtasks.benchmarks.own_claims.column_layout import ColumnLayout
from lm_eval_claimtasks.benchmarks.own_claims.column_templates import (
    CellPath,
    decoded,
    holds_object,
)
from lm_eval_claimtasks.benchmarks.own_claims.evidence_files import EvidenceFiles, is_nested
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.tabular import Cells
from lm_eval_claimtasks.tasks.claim_table import Fields, NestedObjectError, cell_text, table_text

Value = TypeVar("Value")

_NESTED_ADVICE = (
    "holds a nested object, which may give the label away; name the parts to use in a YAML's "
    "columns, with a template such as \"{{ COLUMN | map(attribute='KEY') }}\" or "
    '"{{ COLUMN.KEY }}"'
)


class RowFields:
    """Its methods raise ValueError for a faulty row."""

    def __init__(
        self, layout: ColumnLayout, facets: Sequence[str], files: EvidenceFiles, claim_only: bool
    ) -> None:
        self._layout, self._facets, self._files = layout, facets, files
        self._claim_only = claim_only
        self._keeps_na = layout.columns_of("claim", "label")

    def label(self, cells: Cells) -> str:
        """The label as the row spells it."""
        return self._field("label", cells, set(), _plain_text)

    def __call__(self, cells: Cells) -> Fields:
        if "NA" in cells.values():  # R's empty cell.
            cells = {
                name: "" if cell == "NA" and name not in self._keeps_na else cell
                for name, cell in cells.items()
            }
        label_places: set[CellPath] = set()
        sent: set[CellPath] = set()
        fields: dict[str, object] = {
            "label": self._field("label", cells, label_places, _plain_text),
            "claim": self._field("claim", cells, sent, _plain_text),
            "facets": {name: cells.get(name) for name in self._facets},
        }
        for field in ("id", "pair", "cluster"):
            if field in self._layout.fields:
                fields[field] = self._field(field, cells, set(), cell_text)
        try:
            fields |= self._evidence(cells, sent)
        except ValueError:
            # Evidence is read even if it is not sent, since ids and clusters depend on it.
            if not self._claim_only:
                raise
        if leaked := label_places & sent:
            raise ClaimTasksError(
                f"The label is read from {'.'.join(map(str, leaked.pop()))}, which would also be "
                "in the prompt. Change `columns` so that only the label reads it."
            )
        return fields

    def _evidence(self, cells: Cells, sent: set[CellPath]) -> Fields:
        texts = [self._field(field, cells, sent, self._text) for field in ("context", "evidence")]
        return {
            "caption": self._field("caption", cells, sent, _plain_text),
            "table": self._field("table", cells, sent, self._table),
            "context": "\n\n".join(text for text in texts if text),
            # The model gets the picture and not its name, so that may depend on the label.
            "image": [
                name
                for names in self._values("image", cells, set(), self._files.image_names)
                for name in names
            ],
        }

    def _field(
        self, field: str, cells: Cells, read: set[CellPath], convert: Callable[[object], str]
    ) -> str:
        return "".join(self._values(field, cells, read, convert))

    def _values(
        self, field: str, cells: Cells, read: set[CellPath], convert: Callable[[object], Value]
    ) -> list[Value]:
        values = []
        for part in self._layout.fields.get(field, ()):
            try:
                values.append(convert(part.value(cells, read)))
            except ValueError as error:
                fault = _NESTED_ADVICE if isinstance(error, NestedObjectError) else error
                columns = ", ".join(part.columns)
                name = field if columns == field else f"{field} (from {columns})"
                raise ValueError(f"{name}: {fault}") from None
        return values

    def _text(self, cell: object) -> str:
        cell = decoded(cell)
        text = _plain_text(cell)
        for item in cell if isinstance(cell, list) else [text]:
            self._files.require_text(cell_text(item))
        return text

    def _table(self, cell: object) -> str:
        cell = decoded(cell)
        if holds_object(cell):
            raise NestedObjectError
        return self._files.table(cell)


def _plain_text(cell: object) -> str:
    if is_nested(decoded(cell)):
        raise NestedObjectError
    if isinstance(cell, list) and not any("\t" in str(item) for item in cell):
        return cell_text(cell)
    return table_text(cell)  # It keeps a leading tab, which is a table's empty corner cell.
