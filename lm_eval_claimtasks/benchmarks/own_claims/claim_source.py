"""A YAML's `dataset_kwargs`: where a user's claims are, and how to read them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from more_itertools import always_iterable
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from lm_eval_claimtasks.benchmarks.own_claims.column_layout import FIELDS, MappedColumns
from lm_eval_claimtasks.benchmarks.own_claims.column_templates import column_or_template
from lm_eval_claimtasks.benchmarks.own_claims.data_sets import DataSet
from lm_eval_claimtasks.benchmarks.own_claims.label_map import LabelMap
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.sheets import SheetOptions
from lm_eval_claimtasks.files.tabular import NamedRows, file_rows

_QUOTING_NAMES = {"minimal": 0, "all": 1, "none": 3, "0": 0, "1": 1, "3": 3}


class ClaimSource(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    file: Path | None = None
    dataset: str | None = None
    name: str | None = None
    split: str | None = None
    revision: str | None = None
    data_files: str | list[str] | dict[str, str | list[str]] | None = None
    columns: dict[str, str | list[str] | None] = {}
    labels: dict[Any, Any] = {}

    # The keys of `SheetOptions`, each also under its other name in pandas.
    column_names: tuple[str, ...] | None = Field(
        default=None, min_length=1, validation_alias=AliasChoices("column_names", "names")
    )
    skiprows: int = Field(default=0, ge=0)
    sheet_name: str | None = None
    sep: str | None = Field(
        default=None, min_length=1, max_length=1, validation_alias=AliasChoices("sep", "delimiter")
    )
    quoting: Literal[0, 1, 3] | None = None
    quotechar: str = Field(default='"', min_length=1, max_length=1)
    escapechar: str | None = Field(default=None, min_length=1, max_length=1)
    header: None = None
    """pandas users write `header: null` beside the names, which imply it."""

    @field_validator("sep", mode="before")
    @classmethod
    def _tab(cls, value: object) -> object:
        return "\t" if value == r"\t" else value  # YAML decodes it only in double quotes.

    @field_validator("quoting", mode="before")
    @classmethod
    def _quoting_by_name(cls, value: object) -> object:
        if isinstance(value, bool):
            return _QUOTING_NAMES["minimal" if value else "none"]
        return _QUOTING_NAMES.get(str(value).lower().removeprefix("quote_"), value)

    @classmethod
    def from_yaml(cls, given: Mapping[str, Any], folder: Path) -> "ClaimSource":
        try:
            source = cls.model_validate(given)
        except ValidationError as error:
            raise ClaimTasksError(cls._message(error)) from None
        refuse(source._faults(), "Faults in dataset_kwargs", "See docs/own-claims.md.")
        # Both raise for a fault, which is thus reported before any data is read.
        source.mapped_columns()
        source.label_map()
        return source._relative_to(folder)

    @classmethod
    def _message(cls, error: ValidationError) -> str:
        fault = error.errors()[0]
        place = ".".join(map(str, ["dataset_kwargs", *fault["loc"][:2]]))
        return f"{place}: {fault['msg']}. The keys: {', '.join(cls.model_fields)}."

    def _faults(self) -> Iterator[str]:
        if self.file and self.dataset:
            yield "give file or dataset, not both"
        for key in ("name", "split", "revision", "data_files"):
            if getattr(self, key) and not self.dataset:
                yield f"{key} takes effect only beside dataset"
        if "header" in self.model_fields_set and not self.column_names:
            yield "header takes effect only beside column_names"
        for field, value in self.columns.items():
            if field not in FIELDS:
                yield f"columns: {field} is none of {', '.join(FIELDS)}"
            elif isinstance(value, list) and field != "image":
                template = r"\n".join("{{ " + name + " }}" for name in value)
                yield f'columns: only image takes a list. Write {field}: "{template}"'
            elif not value and field in ("claim", "label"):
                yield f"columns: {field} needs a column"

    def _relative_to(self, folder: Path) -> "ClaimSource":
        paths: dict[str, object] = {}
        if self.file:
            paths["file"] = folder / self.file.expanduser()
        if self.dataset and (local := folder / Path(self.dataset).expanduser()).exists():
            paths["dataset"] = str(local)
        elif self.dataset in ("csv", "json", "parquet"):
            paths["data_files"] = _files_under(folder, self.data_files)
        return self.model_copy(update=paths)

    def mapped_columns(self) -> MappedColumns:
        return {
            field: [column_or_template(field, each) for each in always_iterable(value or None)]
            for field, value in self.columns.items()
        }

    def label_map(self) -> LabelMap:
        return LabelMap.from_yaml(self.labels)

    @property
    def folder(self) -> Path:
        """The folder of the data, or else the working folder."""
        if self.file:
            return self.file.parent
        local = Path(self.dataset or "").absolute()
        return local if local.is_dir() else Path.cwd()

    def read(self, required: tuple[str, ...]) -> NamedRows:
        options = SheetOptions(**self.model_dump(include=set(vars(SheetOptions()))))
        if self.file:
            return file_rows(self.file, required, options)
        data_set = DataSet(str(self.dataset), self.name, self.split, self.revision, self.data_files)
        return data_set.rows(required, options)


def _files_under(folder: Path, files: object) -> object:
    """`data_files`, in any of its shapes, with the paths that are relative made absolute."""
    if isinstance(files, dict):
        return {split: _files_under(folder, names) for split, names in files.items()}
    if isinstance(files, list):
        return [_files_under(folder, name) for name in files]
    if isinstance(files, str) and "://" not in files:
        return str(folder / Path(files).expanduser())
    return files
