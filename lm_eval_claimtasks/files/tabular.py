"""Rows with named cells, from a CSV, JSON, JSON Lines or Parquet file or a `datasets` data set."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.checksums import checksum
from lm_eval_claimtasks.files.disk import parse_json, read_text, write_atomically
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.sheets import Sheet, column_name
from lm_eval_claimtasks.locations import cache_folder

if TYPE_CHECKING:
    from datasets import Dataset

_ROWS_AT_A_TIME = 64
_ZIP_OR_OLE = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Rows:
    source: str
    cells: Mapping[str, Mapping[str, Any]]
    """By the row's place, such as `row 2`. Column names are in lower case, joined by `_`."""

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.cells.values() for name in row))


@until_changed
def file_rows(path: Path, required: tuple[str, ...]) -> Rows:
    """An embedded image becomes the `Path` of a file in the cache."""
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise ClaimTasksError(f"{path}: {error.strerror}") from None
    if start in _ZIP_OR_OLE:
        raise ClaimTasksError(f"{path} is a workbook or an archive. Save it as 'CSV UTF-8'.")
    if start == b"PAR1":
        records = _numbered(_parquet_records(path))
    elif path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        records = _json_records(path)
    else:
        cells = {f"row {number}": row for number, row in Sheet.read(path, required).rows()}
        return _checked(Rows(str(path), cells), required)
    return _checked(_named(str(path), records), required)


def dataset_rows(dataset: "Dataset", source: str, required: Collection[str]) -> Rows:
    batches = dataset.with_format("arrow").iter(_ROWS_AT_A_TIME)
    return _checked(_named(source, _numbered(_decoded(batches, dataset.features))), required)


def _checked(rows: Rows, required: Collection[str]) -> Rows:
    if not rows.cells:
        raise ClaimTasksError(f"{rows.source} has no rows.")
    if absent := sorted(set(required) - set(rows.columns)):
        raise ClaimTasksError(
            f"{rows.source} lacks {', '.join(absent)}. It has {', '.join(rows.columns)}."
        )
    return rows


def _numbered(records: Iterable[object]) -> dict[str, object]:
    return {f"row {number}": record for number, record in enumerate(records, 1)}


def _named(source: str, records: Mapping[str, object]) -> Rows:
    cells, faults = {}, []
    for place, record in records.items():
        if not isinstance(record, dict):
            faults.append(f"{place}: not an object with named fields")
            continue
        cells[place] = {column_name(name): cell for name, cell in record.items()}
        if len(cells[place]) < len(record):
            faults.append(f"{place}: two fields have the same name")
    refuse(faults, f"{source} has faulty rows", "Mend them.")
    return Rows(source, cells)


def _json_records(path: Path) -> dict[str, object]:
    text = read_text(path)
    if text.lstrip().startswith("["):
        return _numbered(parse_json(text, path))
    # Not `splitlines`: JSON leaves Unicode line separators as they are.
    lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
    return {f"line {n}": parse_json(line, f"{path}, line {n}") for n, line in lines if line.strip()}


def _parquet_records(path: Path) -> list[dict[str, Any]]:
    import pyarrow.parquet
    from datasets import Features

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            features = Features.from_arrow_schema(file.schema_arrow)
            return list(_decoded(file.iter_batches(_ROWS_AT_A_TIME), features))
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise ClaimTasksError(f"{path}: damaged or cut off ({error})") from None


def _decoded(batches: Iterable[Any], features: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    # A `ClassLabel` column holds numbers, and its feature their names.
    names = {name: dict(enumerate(f.names)) for name, f in features.items() if hasattr(f, "names")}
    for batch in batches:
        for record in batch.to_pylist():
            yield {
                name: names[name].get(cell) if name in names else _with_files(cell)
                for name, cell in record.items()
            }


def _with_files(cell: object) -> object:
    if isinstance(cell, list):
        return [_with_files(each) for each in cell]
    if isinstance(cell, dict) and cell.keys() == {"bytes", "path"}:
        return _with_files(cell["bytes"] or cell["path"])
    if not isinstance(cell, bytes):
        return cell
    path = cache_folder() / "embedded" / checksum(cell)
    if not path.exists():
        write_atomically(path, cell)
    return path
