"""The rows of one split of a `datasets` data set."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.sheets import SheetOptions
from lm_eval_claimtasks.files.tabular import NamedRows, dataset_rows, file_rows


@dataclass(frozen=True)
class DataSet:
    """The arguments of `datasets.load_dataset`, or a folder from `save_to_disk`."""

    path: str
    name: str | None
    split: str | None
    revision: str | None
    data_files: Any

    def rows(self, required: tuple[str, ...], options: SheetOptions) -> NamedRows:
        markers = ("state.json", "dataset_dict.json")
        is_saved = any(Path(self.path, marker).exists() for marker in markers)
        try:
            return self._saved(required, options) if is_saved else self._loaded(required, options)
        except ClaimTasksError:
            raise
        except Exception as error:  # The library's errors share no base class.
            raise ClaimTasksError(f"The data set {self.path} cannot be loaded: {error}") from None

    def _saved(self, required: tuple[str, ...], options: SheetOptions) -> NamedRows:
        import datasets

        if self.name or self.revision or self.data_files or options.given():
            raise ClaimTasksError(f"{self.path} is a saved data set: it takes only a split.")
        found = datasets.load_from_disk(self.path)
        if isinstance(found, datasets.DatasetDict):
            found = found[self._split_among(found)]
        elif self.split not in (None, str(found.split)):
            raise ClaimTasksError(f"{self.path} has no splits. Remove dataset_kwargs.split.")
        return dataset_rows(found, self.path, required)

    def _loaded(self, required: tuple[str, ...], options: SheetOptions) -> NamedRows:
        import datasets

        arguments = {"name": self.name, "revision": self.revision, "data_files": self.data_files}
        if self.path == "csv" or Path(self.path).is_dir():
            builder = datasets.load_dataset_builder(self.path, **arguments)
            if files := self._plain_csv_files(builder):
                return _joined([file_rows(file, required, options) for file in files], self.path)
        found = self._load_split(**arguments, **options.given())
        is_plain = all(isinstance(feature, datasets.Value) for feature in found.features.values())
        if found.info.builder_name == "csv" and is_plain:
            # The library guesses types, and reads 007 as 7. The first load gave the columns' names.
            text = datasets.Features(dict.fromkeys(found.features, datasets.Value("string")))
            found = self._load_split(features=text, na_filter=False, **arguments, **options.given())
        return dataset_rows(found, self.path, required)

    def _load_split(self, **arguments: Any) -> Any:
        import datasets

        found = datasets.load_dataset(self.path, split=self.split, **arguments)
        return found[self._split_among(found)] if isinstance(found, datasets.DatasetDict) else found

    def _plain_csv_files(self, builder: Any) -> list[Path]:
        """The split's files, if they are local CSV files that `file_rows` can read and check."""
        by_split = builder.config.data_files
        is_sliced = not (self.split or "all").isidentifier()  # Such as test[:100].
        if builder.info.features or not by_split or is_sliced:
            return []
        files = [Path(file) for file in by_split[self._split_among(by_split)]]
        if all(file.suffix in (".csv", ".tsv") and file.is_file() for file in files):
            return files
        return []

    def _split_among(self, splits: Collection[str]) -> str:
        if self.split in splits:
            return str(self.split)
        if self.split is None and len(splits) == 1:
            return next(iter(splits))
        raise ClaimTasksError(f"Set dataset_kwargs.split to one of {', '.join(map(str, splits))}.")


def _joined(parts: Sequence[NamedRows], source: str) -> NamedRows:
    if len(parts) == 1:
        return parts[0]
    cells = {f"{part.source}, {place}": row for part in parts for place, row in part.cells.items()}
    return NamedRows(source, cells, parts[0].delimiter)
