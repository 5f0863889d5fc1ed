"""CSV files as spreadsheets save and open them."""

import codecs
import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.disk import MAX_FILE_BYTES, read_text, tidy, write_atomically

_HEADER_WITHIN_LINES = 30
# Not "1,000", which may be one or a thousand, and stays as it is.
_WHOLE_NUMBER = re.compile(
    r"(?!\d{1,3}[.,]000$)(\d+|\d{1,3}(?:([,. '\u00a0\u202f])\d{3}(?:\2\d{3})+))(?:[.,]0+)?"
)
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+e\+?|e\+)\d+", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@]")


class NoHeaderError(ClaimTasksError):
    """No row has the required columns."""


@dataclass
class Sheet:
    path: Path
    delimiter: str
    lines: list[list[str]]
    header: int

    @classmethod
    def read(cls, path: Path, required: Collection[str]) -> "Sheet":
        """The header is the first row that has the required columns, whatever its delimiter."""
        text = read_text(path)
        csv.field_size_limit(MAX_FILE_BYTES)
        absent = set(required)
        for delimiter in ",;\t|":
            top = islice(csv.reader(_stream(text), delimiter=delimiter), _HEADER_WITHIN_LINES)
            for index, cells in enumerate(top):
                absent = min(absent, set(required) - set(map(column_name, cells)), key=len)
                if not absent:
                    return cls(path, delimiter, _parse(path, text, delimiter), index)
        raise NoHeaderError(f"{path}: the header row lacks {', '.join(sorted(absent))}.")

    @property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self.lines[self.header]]

    def rows(self) -> list[tuple[int, dict[str, str]]]:
        """Each row that is not blank, with the number that a spreadsheet shows for it."""
        columns = self.columns
        named = [name for name in columns if name]
        refuse(
            (name for name in named if named.count(name) > 1),
            f"{self.path} has columns with the same name",
            "Keep one of each.",
        )
        width = columns.index(named[-1]) + 1
        rows, faults = [], []
        for number, line in enumerate(self.lines[self.header + 1 :], self.header + 2):
            cells = list(map(tidy, line))
            if not any(cells):
                continue
            if len(cells) < width or any(cells[len(columns) :]):
                faults.append(f"row {number}: {len(cells)} cells under a header of {width}")
            row = dict(zip(columns, cells, strict=False))
            if not columns[0]:  # pandas writes its index there.
                row[""] = cells[0]
            rows.append((number, row))
        refuse(
            faults,
            f"{self.path} has broken rows",
            "The file may be cut off, or a cell may need quotes. Mend it or get it again.",
        )
        return rows

    def append(self, record: Mapping[str, str]) -> None:
        """Save the file with one more row. Every cell that it had stays as it was."""
        for name in record:
            if name not in self.columns:
                width = len(self.columns)
                for index, line in enumerate(self.lines[self.header :]):
                    line += [""] * (width - len(line))
                    line.insert(width, "" if index else name)
        self.lines.append([as_text(record.get(name, "")) for name in self.columns])
        # Excel needs the byte-order mark that it wrote; other readers trip over a new one.
        marked = self.path.exists() and self.path.read_bytes().startswith(codecs.BOM_UTF8)
        write_atomically(self.path, "\ufeff" * marked + _format(self.lines, self.delimiter))


def as_id(cell: str, column: str) -> str:
    """Undo a spreadsheet's number formats. Raises ValueError where digits may be lost."""
    if _ROUNDED_NUMBER.fullmatch(cell):
        raise ValueError(f"a spreadsheet has rounded the {column} to {cell}")
    number = _WHOLE_NUMBER.fullmatch(cell)
    return re.sub(r"\D", "", number[1]) if number else cell


def as_text(cell: str) -> str:
    """Keep a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    return _format(([as_text(c) if isinstance(c, str) else c for c in row] for row in rows), ",")


def _format(rows: Iterable[Sequence[object]], delimiter: str) -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return out.getvalue()


def _stream(text: str) -> io.StringIO:
    return io.StringIO(text, newline=None)  # Any line ending, inside cells too, becomes "\n".


def _parse(path: Path, text: str, delimiter: str) -> list[list[str]]:
    lines: list[list[str]] = []
    try:
        lines.extend(
            csv.reader(_stream(text), delimiter=delimiter, strict=True, skipinitialspace=True)
        )
    except csv.Error as error:
        raise ClaimTasksError(
            f"{path}, row {len(lines) + 1}: {error}. The file is cut off or has a stray quote."
        ) from None
    return lines


def column_name(cell: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", cell.lower()))
