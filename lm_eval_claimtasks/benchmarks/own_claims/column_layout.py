"""Which columns of a user's data fill which field of a claim."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from lm_eval_claimtasks.benchmarks.own_claims.column_templates import Column, ColumnTemplate

EVIDENCE_FIELDS = ("image", "caption", "table", "context", "evidence")
SENT_FIELDS = ("claim", *EVIDENCE_FIELDS)
FIELDS = (*SENT_FIELDS, "label", "id", "pair", "cluster")

MappedColumns = Mapping[str, Sequence[Column | ColumnTemplate]]
"""What fills each field. Only `image` can have several, and a field that is turned off has none."""

_IMAGE_COLUMN = re.compile(r"images?(_?\d+)?")
# The names under which R and pandas write row numbers. The first is the empty name.
_INDEX_COLUMN = re.compile(r"|unnamed_0(_\d+)*|index_level_\d+")


def required_columns(mapped: MappedColumns) -> tuple[str, ...]:
    return tuple(_columns_of({**_required_fields(), **mapped}, FIELDS))


@dataclass(frozen=True)
class ColumnLayout:
    fields: MappedColumns
    """Only the fields that a column or template fills."""
    columns: Sequence[str]
    """The data's columns, except for row numbers."""

    @classmethod
    def of(cls, columns: Sequence[str], mapped: MappedColumns) -> "ColumnLayout":
        """A field that the YAML does not map takes the column of its own name, if that is free."""
        columns = [name for name in columns if not _INDEX_COLUMN.fullmatch(name)]
        fields = {**_required_fields(), **mapped}

        in_use = _columns_of(fields, (*SENT_FIELDS, "label"))
        free = [name for name in columns if name not in in_use]
        images = sorted(filter(_IMAGE_COLUMN.fullmatch, free), key=lambda name: (len(name), name))
        fields.setdefault("image", [Column(name) for name in images])
        if mapped.get("context"):  # `evidence` is another name for it.
            fields.setdefault("evidence", [])
        for field in EVIDENCE_FIELDS:
            if field in free:
                fields.setdefault(field, [Column(field)])

        # A template that reads the id, to name a file for example, leaves it free to be the id.
        renamed = {part.name for parts in mapped.values() for part in parts if type(part) is Column}
        for field in ("id", "pair", "cluster"):
            if field in columns and field not in renamed:
                fields.setdefault(field, [Column(field)])
        return cls({field: parts for field, parts in fields.items() if parts}, columns)

    def columns_of(self, *fields: str) -> list[str]:
        return _columns_of(self.fields, fields)

    @property
    def unused(self) -> list[str]:
        used = self.columns_of(*FIELDS)
        return [name for name in self.columns if name not in used]

    def describe(self, sent_fields: Sequence[str]) -> list[str]:
        """Which columns reach the model, and which do not."""
        sent = []
        for field in sent_fields:
            for part in self.fields.get(field, ()):
                if isinstance(part, ColumnTemplate):
                    sent.append(f"{', '.join(part.columns) or 'a fixed text'} ({field} template)")
                else:
                    sent.append(field if part.name == field else f"{part.name} (as {field})")
        sent_columns = self.columns_of(*sent_fields)
        unsent = [name for name in self.columns if name not in sent_columns]
        return [
            f"Columns sent to the model: {', '.join(sent)}.",
            f"Columns not sent: {', '.join(unsent) or 'none'}.",
        ]


def _required_fields() -> dict[str, Sequence[Column | ColumnTemplate]]:
    return {"claim": [Column("claim")], "label": [Column("label")]}


def _columns_of(mapped: MappedColumns, fields: Sequence[str]) -> list[str]:
    parts = (part for field in fields for part in mapped.get(field, ()))
    return list(dict.fromkeys(name for part in parts for name in part.columns))
