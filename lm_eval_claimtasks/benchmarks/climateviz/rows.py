"""The rows of ClimateViz's CSV files."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError, Value, refuse
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.disk import tidy
from lm_eval_claimtasks.files.downloads import GitHubFile
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.sheets import Sheet, as_id

REVISION = "f495be2a6beca0d22472d78eaf3ec401acd0b5b4"
SPLITS = ("test", "dev", "train")
REASONING_FILE = "annotated_reasoning.csv"
_CHECKSUMS = {
    "ClimateViz_test.csv": "663cfe0eb3592c026a604c8e22b6fbfcced1783655040799c46cb377fdc7b3e7",
    "ClimateViz_dev.csv": "fabc6265aabea199d36cb4d416e1452d7b1cdec8f62444c186ac881b03caca79",
    "ClimateViz_train.csv": "0c961a0f5294fad73dc665f322ad5f001b298060",
    REASONING_FILE: "60c187efd84ad1a4af6210cc632ed864232f4f1cee57e33dcd4d7d0e7ab253a6",
}
_LABELS = {"support": "support", "refute": "refute", "nei": "NEI"}
_COLUMNS = ("classification_id", "annotated_title", "generated_fact", "label")

Numbered = Iterable[tuple[int, Mapping[str, str]]]


@dataclass(frozen=True)
class Chart:
    """A chart is identified by its id and caption, because the data set has two under one id."""

    id: str
    caption_slug: str
    caption: str = field(compare=False)
    title: str = field(compare=False)
    type: str = field(compare=False)
    source: str = field(compare=False)

    @cached_property
    def key(self) -> str:
        return f"{self.id}-{fingerprint(self.caption_slug)[:4]}"

    @cached_property
    def facets(self) -> dict[str, list[str]]:
        types = sorted({part.strip(" *") for part in self.type.split(",")} - {""})
        source = self.source.replace("metfoffice", "metoffice")
        return {"chart type": types or ["unknown"], "source": [source or "unknown"]}


@dataclass(frozen=True, slots=True)
class ClimateVizRow:
    claim: Claim
    chart: Chart
    cells: Mapping[str, str]


def public_file(name: str) -> tuple[str, GitHubFile]:
    """A file's place in the data folder, and where it comes from."""
    remote = GitHubFile("Albasu120491/ClimateViz", REVISION, f"Data/{name}", _CHECKSUMS[name])
    return f"climateviz/{name}", remote


def split_file(split: str) -> tuple[str, GitHubFile]:
    return public_file(f"ClimateViz_{split}.csv")


def slug(text: str) -> str:
    """The authors' file naming."""
    return re.sub("[^a-z0-9]+", "_", tidy(text).lower()).strip("_")


def chart_id(cell: str) -> str:
    return as_id(cell, "classification_id")


@until_changed
def read_rows(path: Path, extra_columns: tuple[str, ...] = ()) -> list[ClimateVizRow]:
    rows = to_rows(_numbered(path, extra_columns), path)
    if not rows:
        raise ClaimTasksError(f"{path} has a header but no rows.")
    return rows


def read_predictions(path: Path) -> list[tuple[str, Mapping[str, str]]]:
    """The authors' scripts save the input with two more columns."""
    return [(row.claim.id, row.cells) for row in read_rows(path, ("predicted_label",))]


@until_changed
def read_facts(path: Path) -> list[tuple[Chart, str]]:
    """Each row's chart and true sentence. The claims and labels are not checked."""
    return _each_row(_numbered(path, ()), path, lambda cells, chart: (chart, cells.get("fact", "")))


@until_changed
def _numbered(path: Path, extra_columns: tuple[str, ...]) -> Numbered:
    return Sheet.read(path, (*_COLUMNS, *extra_columns)).rows()


def to_rows(numbered: Numbered, source: object) -> list[ClimateVizRow]:
    copies: Counter[str] = Counter()

    def to_row(cells: Mapping[str, str], chart: Chart) -> ClimateVizRow:
        label, text = _label(cells["label"]), _filled(cells, "generated_fact")
        # The files have no claim ids. These survive sorting and filtering of the rows.
        stem = f"{chart.key}-{fingerprint(text)[:8]}"
        copies[stem] += 1
        name = f"{stem}-{copies[stem]}"
        return ClimateVizRow(
            Claim(name, label, chart.key, text, chart.caption, None, chart.facets), chart, cells
        )

    return _each_row(numbered, source, to_row)


def _each_row(
    numbered: Numbered, source: object, convert: Callable[[Mapping[str, str], Chart], Value]
) -> list[Value]:
    converted, faults = [], []
    charts: dict[tuple[str, ...], Chart] = {}
    for number, cells in numbered:
        try:
            details = tuple(
                cells.get(c, "") for c in ("annotated_title", "title", "type", "source")
            )
            identity = _filled(cells, "classification_id"), *details
            if identity not in charts:
                charts[identity] = Chart(chart_id(identity[0]), slug(details[0]), *details)
            converted.append(convert(cells, charts[identity]))
        except ValueError as error:
            faults.append(f"row {number}: {error}")
    refuse(faults, f"{source} has faulty rows", "Correct them, or get the file again.")
    return converted


def _filled(cells: Mapping[str, str], column: str) -> str:
    if not cells[column]:
        raise ValueError(f"{column} is empty")
    return cells[column]


def _label(cell: str) -> str:
    if cell.lower() not in _LABELS:
        raise ValueError(f"the label {cell[:40]!r} is not support, refute or NEI")
    return _LABELS[cell.lower()]
