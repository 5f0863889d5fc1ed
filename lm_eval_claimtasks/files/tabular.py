"""Rows with named cells, from a CSV, Excel, JSON or Parquet file or a `datasets` data set."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.checksums import checksum
from lm_eval_claimtasks.files.disk import parse_json, read_text, write_atomically
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.sheets import (
    NoHeaderError,
    Sheet,
    SheetOptions,
    column_name,
    tidy_block,
)
from lm_eval_claimtasks.files.workbooks import read_workbook
from lm_eval_claimtasks.locations import cache_folder

if TYPE_CHECKING:
    from datasets import Dataset

_ROWS_AT_A_TIME = 64
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"

Cells = Mapping[str, Any]
"""One row. Column names are in lower case, with `_` between their words."""


@dataclass(frozen=True)
class NamedRows:
    source: str
    cells: Mapping[str, Cells]
    """By the row's place, such as `row 2`."""
    delimiter: str = ""
    """What separates the cells, if the rows are from a text file such as a CSV."""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each `ClassLabel` column, the names of its numbers. Its cells hold the names."""

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.cells.values() for name in row))


@until_changed
def file_rows(
    path: Path, required: tuple[str, ...], options: SheetOptions | None = None
) -> NamedRows:
    """An embedded image becomes the `Path` of a file in the cache."""
    options = options or SheetOptions()
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise ClaimTasksError(f"{path}: {error.strerror}") from None
    if start == _OLD_EXCEL:
        raise ClaimTasksError(f"{path} is an old or encrypted workbook. Save it as a plain .xlsx.")
    if start == _ZIP:
        _allow_options(path, options, "column_names", "skiprows", "sheet_name")
        rows = _sheet_rows(read_workbook(path, required, options))
    elif start == _PARQUET:
        _allow_options(path, options)
        rows = _parquet_rows(path)
    elif path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        _allow_options(path, options)
        rows = _named(str(path), _json_records(path))
    else:
        csv_options = [name for name in vars(options) if name != "sheet_name"]
        _allow_options(path, options, *csv_options)
        rows = _sheet_rows(Sheet.read(path, required, options))
    return _checked(rows, required)


def dataset_rows(dataset: "Dataset", source: str, required: Collection[str]) -> NamedRows:
    batches = dataset.with_format("arrow").iter(_ROWS_AT_A_TIME)
    return _checked(_arrow_rows(source, batches, dataset.features), required)


def embedded_folder() -> Path:
    """Where the images that a Parquet file or data set embeds are saved."""
    return cache_folder() / "embedded"


def _allow_options(path: Path, options: SheetOptions, *allowed: str) -> None:
    refuse(
        (name for name in options.given() if name not in allowed),
        f"Options that cannot take effect on a file such as {path}",
        "Remove them.",
    )


def _checked(rows: NamedRows, required: Collection[str]) -> NamedRows:
    if not rows.cells:
        raise ClaimTasksError(f"{rows.source} has no rows.")
    if absent := sorted(set(required) - set(rows.columns)):
        raise NoHeaderError(
            f"{rows.source} lacks {', '.join(absent)}. It has {', '.join(rows.columns)}."
        )
    return rows


def _sheet_rows(sheet: Sheet) -> NamedRows:
    sheet.name_unnamed_columns()
    cells = {f"row {number}": row for number, row in sheet.rows(tidy_block)}
    return NamedRows(str(sheet.path), cells, sheet.delimiter)


def _numbered(records: Iterable[object]) -> dict[str, object]:
    return {f"row {number}": record for number, record in enumerate(records, 1)}


def _named(source: str, records: Mapping[str, object]) -> NamedRows:
    cells, faults = {}, []
    for place, record in records.items():
        if not isinstance(record, dict):
            faults.append(f"{place}: not an object with named fields")
            continue
        cells[place] = {column_name(name): cell for name, cell in record.items()}
        if len(cells[place]) < len(record):
            faults.append(f"{place}: two fields have the same name")
    refuse(faults, f"{source} has faulty rows", "Fix them.")
    return NamedRows(source, cells)


def _json_records(path: Path) -> dict[str, object]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        return _numbered(parse_json(text, path))
    if re.match(r"\s*\{\s*\n", text):
        raise ClaimTasksError(
            f"{path} is neither a JSON list nor JSON Lines. Save its rows as a list of objects, "
            "or as one object on each line."
        )
    # Not `splitlines`: JSON leaves Unicode line separators as they are.
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    return {f"line {n}": parse_json(line, f"{path}, line {n}") for n, line in lines if line.strip()}


def _parquet_rows(path: Path) -> NamedRows:
    import pyarrow.parquet
    from datasets import Features

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            features = Features.from_arrow_schema(file.schema_arrow)
            return _arrow_rows(str(path), file.iter_batches(_ROWS_AT_A_TIME), features)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ClaimTasksError(f"{path}: damaged or cut off ({error})") from None


def _arrow_rows(source: str, batches: Iterable[Any], features: Mapping[str, Any]) -> NamedRows:
    from datasets import ClassLabel

    classes = {name: f.names for name, f in features.items() if isinstance(f, ClassLabel)}
    rows = _named(source, _numbered(_decoded(batches, classes)))
    return replace(rows, class_names={column_name(name): classes[name] for name in classes})


def _decoded(
    batches: Iterable[Any], classes: Mapping[str, Sequence[str]]
) -> Iterator[dict[str, Any]]:
    names = {column: dict(enumerate(classes[column])) for column in classes}
    for batch in batches:
        for record in batch.to_pylist():
            yield {
                column: names[column].get(cell) if column in names else _with_files(cell)
                for column, cell in record.items()
            }


def _with_files(cell: object) -> object:
    if isinstance(cell, list):
        return [_with_files(each) for each in cell]
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
        return _with_files(cell["bytes"] or cell["path"])
    if not isinstance(cell, bytes):
        return cell
    path = embedded_folder() / checksum(cell)
    if not path.exists():
        write_atomically(path, cell)
    return path
