"""The images and tables that a user's rows name."""

import re
import unicodedata
from collections.abc import Sequence
from os.path import isfile, normpath  # Unlike pathlib's, `isfile` takes a name that is too long.
from pathlib import Path

from lm_eval_claimtasks.benchmarks.own_claims.column_templates import holds_object
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import parse_json, read_text
from lm_eval_claimtasks.files.tabular import embedded_folder
from lm_eval_claimtasks.tasks.claim_table import cell_text, listed, table_text

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".html", ".htm", ".md", ".tex", ".txt")
_IMAGE_NAME = re.compile(r"[^\n]+\.(png|jpe?g|webp|gif|bmp|tiff?)(\?\S*)?", re.IGNORECASE)
_DOCUMENT_NAME = re.compile(r"[^\n\t|]+\.(csv|tsv|tex|html?|md|txt|json|pdf|xlsx?)", re.IGNORECASE)
_ANY_FILE_NAME = re.compile(r"[^\n\0]{1,200}\.\w{2,4}")
_TABLE_ID = re.compile(r"(tab(le|\.)? )?[\w./\\:#-]+|\w+://\S+", re.IGNORECASE | re.ASCII)


def looks_like_image(cell: object) -> bool:
    return isinstance(cell, Path) or (isinstance(cell, str) and bool(_IMAGE_NAME.fullmatch(cell)))


def _is_file_name(text: str) -> bool:
    return " " not in text and bool(_DOCUMENT_NAME.fullmatch(text) or looks_like_image(text))


class EvidenceFiles:
    """Its methods raise ValueError for a faulty cell."""

    def __init__(self, folders: Sequence[Path], table_template: str = "") -> None:
        """A name is looked for in each of `folders` in turn."""
        self.folders = list(dict.fromkeys(folders))
        # A table is sent as text, so downloaded data must not be able to name any file at all.
        named_by_yaml = table_template.partition("{")[0].rpartition("/")[0]
        roots = [*self.folders, *(folder / named_by_yaml for folder in self.folders)]
        self._table_roots = [normpath(root) for root in roots]
        self._tables: dict[str, str] = {}
        self._embedded_folder = str(embedded_folder())

    @property
    def where(self) -> str:
        return " or ".join(map(str, self.folders))

    def find(self, name: str | Path) -> Path | None:
        for folder in self.folders:
            # File names from macOS may have their accents in decomposed form.
            for form in ("NFC", "NFD"):
                if isfile(path := folder / unicodedata.normalize(form, str(name))):  # noqa: PTH113
                    return path
        return None

    def is_file(self, cell: object) -> bool:
        if isinstance(cell, str):
            return bool(_ANY_FILE_NAME.fullmatch(cell) and self.find(cell))
        return isinstance(cell, Path)

    def image_names(self, cell: object) -> list[str]:
        names = []
        for each in listed(cell):
            text = cell_text(each).replace("\\", "/")
            if "://" in text or text.startswith("data:"):
                raise ValueError(f"{text[:60]!r} is an address; save the image and give its path")
            parts = re.split(r"[;|\n]|(?<=\.\w{3}),", text)
            if len(parts) > 1 and self.is_file(text):
                parts = [text]
            names += [part.strip() for part in parts if part.strip()]
        return names

    def require_text(self, text: str) -> None:
        """Refuse the name of a file where the model needs its content."""
        names = re.split(r"[;,|\n] *", text)
        are_names = _is_file_name(text) or all(map(_is_file_name, names))
        if are_names or self.is_file(text) or self._embedded_folder in text:
            raise ValueError(
                f"it must be the text itself, not a file or a picture such as {text[:60]!r}; "
                "a YAML can map the column to table or image"
            )

    def table(self, cell: object) -> str:
        """The table that the cell holds, or those in the files that it names."""
        text = table_text(cell)
        lines = text.split("\n")
        if all(map(_DOCUMENT_NAME.fullmatch, lines)):
            return "\n\n".join(map(self._table_in, lines))
        if len(lines) == 1 or isinstance(cell, list):
            self.require_text(text)
            if all(map(_TABLE_ID.fullmatch, lines)):
                raise ValueError(
                    f"{lines[0][:60]!r} is an id, not a table; a YAML can name its file, as in "
                    'columns: {table: "tables/{{ COLUMN }}.json"}'
                )
        return text

    def _table_in(self, name: str) -> str:
        if name not in self._tables:
            self._tables[name] = self._read_table(name.replace("\\", "/"))
        return self._tables[name]

    def _read_table(self, name: str) -> str:
        if not name.lower().endswith(_TABLE_SUFFIXES):
            raise ValueError(f"{name} is not a text file ({', '.join(_TABLE_SUFFIXES)})")
        if not (path := self.find(name)):
            raise ValueError(f"there is no file {name} in {self.where}")
        if not any(Path(normpath(path)).is_relative_to(root) for root in self._table_roots):
            raise ValueError(
                f"{name} is outside {self.where}; a YAML can name its folder, as in "
                'columns: {table: "FOLDER/{{ COLUMN }}"}'
            )
        try:
            text = read_text(path)
            is_json = path.suffix.lower() == ".json"
            table = table_text(_json_rows(parse_json(text, path), name) if is_json else text)
        except ClaimTasksError as error:
            raise ValueError(str(error)) from None
        if not table.strip():
            raise ValueError(f"{name} is empty")
        return table


def _json_rows(content: object, name: str) -> list[list[object]]:
    """From a list of rows, a list of records, or an object with a row for each key."""
    rows: list[list[object]] = []
    if isinstance(content, dict):
        rows = [[key, value] for key, value in content.items()]
    elif isinstance(content, list) and all(isinstance(row, list) for row in content):
        rows = content
    elif isinstance(content, list) and all(isinstance(record, dict) for record in content):
        header = list(dict.fromkeys(key for record in content for key in record))
        rows = [header, *([record.get(key) for key in header] for record in content)]
    if not rows or any(is_nested(cell) for row in rows for cell in row):
        raise ValueError(
            f"{name} is not a plain table: a list of rows or of records, or an object of values"
        )
    return rows


def is_nested(cell: object) -> bool:
    """Whether the cell is more than a value or a list of values."""
    has_lists = isinstance(cell, list) and any(isinstance(item, list | tuple) for item in cell)
    return has_lists or holds_object(cell)
