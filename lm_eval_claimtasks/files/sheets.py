"""CSV files as spreadsheets save and open them."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path
from textwrap import shorten
from typing import Literal

from more_itertools import strip

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.disk import MAX_FILE_BYTES, read_text, tidy, write_atomically

_HEADER_WITHIN_LINES = 30
# Such as 7.0 or 580,000,211. "1,000" may mean one or a thousand, so it does not match.
_WHOLE_NUMBER = re.compile(
    r"(?!\d{1,3}[.,]000$)(\d+|\d{1,3}(?:([,. '\u00a0\u202f])\d{3}(?:\2\d{3})+))(?:[.,]0+)?"
)
_ROUNDED_NUMBER = re.compile(r"\d(?:[.,]\d+e\+?|e\+)\d+", re.IGNORECASE)
_FORMULA = re.compile(r"\s*[=+\-@]")


class NoHeaderError(ClaimTasksError):
    """The file lacks required columns."""


class QuotingError(ClaimTasksError):
    """A quote opens a cell and does not close it where the cell ends."""


@dataclass(frozen=True)
class SheetOptions:
    """What a user can say about a sheet's layout. The names are those of `datasets` and pandas."""

    column_names: tuple[str, ...] | None = None
    """For a file without a header row."""
    skiprows: int = 0
    sheet_name: str | None = None
    sep: str | None = None
    quoting: Literal[0, 1, 3] | None = None
    """One of the `csv` module's constants: 3 means that a quote is an ordinary character."""
    quotechar: str = '"'
    escapechar: str | None = None

    def given(self) -> dict[str, object]:
        """The options that differ from their defaults."""
        defaults = vars(SheetOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


@dataclass
class Sheet:
    path: Path
    delimiter: str
    """Empty for a workbook's sheet."""
    lines: list[list[str]]
    header: int
    """The index of the header in `lines`."""
    first_number: int = 1
    """The row number of `lines[0]` in the file."""

    @classmethod
    def read(
        cls, path: Path, required: Collection[str], options: SheetOptions | None = None
    ) -> "Sheet":
        """The header is the first row that has the required columns, whatever its delimiter."""
        options = options or SheetOptions()
        text = read_text(path)
        csv.field_size_limit(MAX_FILE_BYTES)
        tops = {
            delimiter: list(islice(_records(text, delimiter, options), _HEADER_WITHIN_LINES))
            for delimiter in options.sep or ",;\t|"
        }
        delimiter = sheets_with_header(path, tops, required, options)[0]
        lines: list[list[str]] = []
        try:
            lines.extend(_records(text, delimiter, options, strict=True))
        except csv.Error as error:
            raise QuotingError(
                f"{path}, row {options.skiprows + len(lines) + 1}: {error}. "
                "The file is cut off or has a stray quote."
            ) from None
        return cls.of(path, delimiter, lines, required, options)

    @classmethod
    def of(
        cls,
        path: Path,
        delimiter: str,
        lines: list[list[str]],
        required: Collection[str],
        options: SheetOptions,
    ) -> "Sheet":
        """`lines` follow the skipped rows, and `sheets_with_header` has accepted them."""
        if options.column_names:
            return cls(path, delimiter, [list(options.column_names), *lines], 0, options.skiprows)
        header = next(n for n, cells in enumerate(lines) if not _lacking(cells, required))
        return cls(path, delimiter, lines, header, options.skiprows + 1)

    @property
    def columns(self) -> list[str]:
        return [column_name(cell) for cell in self.lines[self.header]]

    def name_unnamed_columns(self) -> None:
        """Name those that have values as pandas does. The first is left: it holds row numbers."""
        header, *body = self.lines[self.header :]
        for index, name in enumerate(self.columns[1:], 1):
            if not name and any(line[index].strip() for line in body if index < len(line)):
                header[index] = f"unnamed_{index}"

    def rows(self, clean: Callable[[str], str] = tidy) -> list[tuple[int, dict[str, str]]]:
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
        start = self.header + 1
        for number, line in enumerate(self.lines[start:], self.first_number + start):
            cells = list(map(clean, line))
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
            "The file may be cut off, or a cell may need quotes. Fix it or get it again.",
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
        # Excel needs the byte-order mark that it wrote; other readers may not expect one.
        marked = self.path.exists() and self.path.read_bytes().startswith(codecs.BOM_UTF8)
        encoding = "utf-8-sig" if marked else "utf-8"
        write_atomically(self.path, _format(self.lines, self.delimiter).encode(encoding))


def sheets_with_header(
    path: Path,
    candidates: Mapping[str, Sequence[Sequence[str]]],
    required: Collection[str],
    options: SheetOptions,
) -> list[str]:
    """Of several readings of a file, by delimiter or by worksheet, those that have the columns.

    With `column_names`, the reading in which most rows have that many cells comes first.
    """
    tops = {name: lines[:_HEADER_WITHIN_LINES] for name, lines in candidates.items()}
    if options.column_names:
        if absent := _lacking(options.column_names, required):
            raise NoHeaderError(f"{path}: column_names lacks {', '.join(sorted(absent))}.")
        width = len(options.column_names)
        counts = Counter(name for name, top in tops.items() for row in top if len(row) == width)
        if not counts:
            raise NoHeaderError(f"{path}: no row has {width} cells, one for each of column_names.")
        return [name for name, _ in counts.most_common()]
    fitting = [name for name, top in tops.items() if any(not _lacking(r, required) for r in top)]
    if not fitting:
        rows = (row for top in tops.values() for row in top)
        closest = min(rows, key=lambda row: (len(_lacking(row, required)), -len(row)), default=())
        raise NoHeaderError(
            f"{path}: the header row lacks {', '.join(sorted(_lacking(closest, required)))}. "
            f"It has {shorten(', '.join(closest), 200) or 'no cells'}."
        )
    return fitting


def tidy_block(text: str) -> str:
    """Like `tidy`, but several lines keep their indent and tabs, which may be empty cells."""
    text = text.replace("\r\n", "\n")
    if text == text.strip() or "\n" not in text.strip():
        return tidy(text)
    lines = strip(text.split("\n"), lambda line: not line.strip())
    return unicodedata.normalize("NFC", "\n".join(lines).rstrip(" "))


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


def _records(
    text: str, delimiter: str, options: SheetOptions, strict: bool = False
) -> Iterator[list[str]]:
    records = csv.reader(
        io.StringIO(text, newline=None),  # Any line ending, inside cells too, becomes "\n".
        delimiter=delimiter,
        quoting=options.quoting or csv.QUOTE_MINIMAL,
        quotechar=options.quotechar,
        escapechar=options.escapechar,
        skipinitialspace=True,
        strict=strict,
    )
    return islice(records, options.skiprows, None)


def _lacking(header: Iterable[str], required: Collection[str]) -> set[str]:
    return set(required) - set(map(column_name, header))


@lru_cache(maxsize=1024)
def column_name(cell: str) -> str:
    """In lower case, with `_` between its words."""
    return "_".join(re.findall(r"[^\W_]+", tidy(cell).lower()))
