"""A user's own claims: which column is which field, and where the images are."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from functools import partial
from os.path import isfile  # Unlike pathlib's, it takes a name that is too long.
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.benchmarks.own_claims.source import Source
from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.core.benchmarks import Benchmark
from lm_eval_claimtasks.core.claims import Split
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.core.readers import CUSTOM_DATA, OpenReader
from lm_eval_claimtasks.core.settings import FROM_DATA, Setting
from lm_eval_claimtasks.files.tabular import Rows
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.tasks.claim_table import FIELDS, Fields, cell_text, listed, to_claims
from lm_eval_claimtasks.tasks.table_reader import TableReader

_NEI = "NEI"
_ALSO = {"support": ["true"], "refute": ["false"]}
SETTINGS = {
    name: Setting(verdicts("support", "refute", third, also=_ALSO))
    for name, third in {FROM_DATA: _NEI, "2class": None, "3class": _NEI}.items()
}
_IMAGE_COLUMN = re.compile(r"images?(_?\d+)?")
_INDEX_COLUMN = re.compile(r"|unnamed_\d+|index_level_\d+")
_IMAGE_FILE = re.compile(r"[^\n]+\.(png|jpe?g|webp|gif|bmp|tiff?)(\?\S*)?", re.IGNORECASE)
_TEXT_FILE = re.compile(r"[\w./\\-]+\.(csv|tsv|tex|html?|md|txt|json|pdf)", re.IGNORECASE)
_YAML = "A YAML can map other columns and labels: see docs/own-claims.md."


class OwnReader(TableReader):
    def __init__(self, source: Source, options: Options, setting: Setting, _split: str) -> None:
        if options.claims and not (source.file or source.dataset):
            source = source.model_copy(update={"file": options.claims.expanduser().absolute()})
        self._source, self._setting, self.spellings = source, setting, source.meanings
        local = Path(source.dataset or "").absolute()
        self.folder = source.file.parent if source.file else local if local.is_dir() else Path.cwd()

    def split(self) -> Split:
        if not (self._source.file or self._source.dataset):
            example = flag("claims", '"my.csv"')
            raise UnavailableError(f"Name a CSV, JSON Lines or Parquet file of claims: {example}")
        try:
            rows = self._source.read()
            fields = partial(self._fields, *self._layout(rows))
            claims = to_claims(rows, fields, self._setting.answers, self.spellings)
        except ClaimTasksError as error:
            mappable = re.search(" lacks |no known spelling", str(error))
            raise ClaimTasksError(f"{error} {_YAML}" if mappable else str(error)) from None
        three = self._setting is SETTINGS["3class"] or any(c.label == _NEI for c in claims)
        lone = [*Counter(claim.pair for claim in claims if claim.pair).values()].count(1)
        notes = CUSTOM_DATA, *([f"{lone:,} half pairs not in pair_acc"] if lone else [])
        return Split(claims, len(claims), None, notes, "3class" if three else "2class")

    def _layout(self, rows: Rows) -> tuple[dict[str, list[str]], list[str]]:
        """The columns of each field, and those that are facets."""
        mapped = self._source.mapped
        taken = {name for names in mapped.values() for name in names}
        free = [n for n in rows.columns if n not in taken and not _INDEX_COLUMN.fullmatch(n)]
        images = sorted(filter(_IMAGE_COLUMN.fullmatch, free), key=lambda name: (len(name), name))
        layout = {**{f: [f] for f in FIELDS if f in free}, "image": images, **mapped}
        used = {name for names in layout.values() for name in names}
        others = [name for name in free if name not in used]
        pictured = [name for name in others if _holds_images(rows, name)]
        # Beside an image column, a name that leads to no file is just a facet.
        unsent = [n for n in pictured if not layout["image"] or self._has_files(rows, n)]
        if unsent and "image" not in mapped:
            raise ClaimTasksError(
                f"{rows.source}: the column {unsent[0]} holds images, which no model would get. "
                f"Call it image (or image_2, and so on), or remove it. {_YAML}"
            )
        facets = [name for name in others if name not in unsent]
        return {field: names for field, names in layout.items() if names}, facets

    def _fields(
        self, layout: Mapping[str, list[str]], facets: list[str], cells: Mapping[str, Any]
    ) -> Fields:
        row = {field: cells.get(names[0]) for field, names in layout.items()}
        for field in ("table", "context"):
            cell = row.get(field)
            is_path = _TEXT_FILE.fullmatch(str(cell)) or _IMAGE_FILE.fullmatch(str(cell))
            if _holds_files(cell) or self._is_file(cell) or (is_path and " " not in str(cell)):
                raise ValueError(f"the {field} must be the text itself, not a file or a picture")
        given = [each for name in layout.get("image", ()) for each in listed(cells.get(name))]
        images = [name for each in given for name in self._image_names(each)]
        return {**row, "image": images, "facets": {name: cells.get(name) for name in facets}}

    def _has_files(self, rows: Rows, column: str) -> bool:
        return any(isinstance(c, Path) or self._is_file(c) for c in _cells(rows, column))

    def _is_file(self, cell: object) -> bool:
        named = isinstance(cell, str) and re.fullmatch(r"[^\n\0]{1,200}\.\w{2,4}", cell)
        return bool(named) and isfile(self.folder / str(cell))  # noqa: PTH113

    def _image_names(self, cell: object) -> list[str]:
        if isinstance(cell, dict):
            raise ValueError("an image must be a path, or a list of paths")
        text = cell_text(cell).replace("\\", "/")
        if "://" in text or text.startswith("data:"):
            raise ValueError(f"the image {text[:60]!r} is an address; save it and give its path")
        parts = re.split(r"[;|\n]|(?<=\.\w{3}),", text)
        if len(parts) > 1 and self._is_file(text):
            return [text]
        return [part.strip() for part in parts if part.strip()]

    def find_images(self, names: Collection[Path]) -> tuple[Mapping[Path, Path], str]:
        files = {}
        for name in names:
            # macOS stores accents apart, and a copy of its files keeps them so.
            forms = (unicodedata.normalize(f, str(name)) for f in ("NFC", "NFD"))
            if file := next(filter(isfile, (self.folder / each for each in forms)), None):
                files[name] = file
        return files, f"Image paths are relative to {self.folder}."


def _holds_files(cell: object) -> bool:
    return any(isinstance(each, Path) for each in listed(cell))


def _cells(rows: Rows, column: str) -> list[Any]:
    return [each for row in rows.cells.values() for each in listed(row.get(column))]


def _holds_images(rows: Rows, column: str) -> bool:
    """Half of its cells do, so that a few odd ones hide nothing."""
    images = [
        isinstance(c, Path) or bool(_IMAGE_FILE.fullmatch(str(c))) for c in _cells(rows, column)
    ]
    return 2 * sum(images) >= len(images) > 0


def _configured(given: Mapping[str, Any], folder: Path) -> OpenReader:
    return partial(OwnReader, Source.from_yaml(given, folder))


BENCHMARK = Benchmark(
    SETTINGS,
    ("test",),
    partial(OwnReader, Source()),
    main_tasks=("own_claims",),
    audited={"own_claims": "own_claims"},
    configured=_configured,
)
