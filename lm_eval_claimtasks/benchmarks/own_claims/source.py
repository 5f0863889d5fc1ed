"""Where a user's claims are, and what their columns and labels are called."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from more_itertools import always_iterable
from pydantic import BaseModel, ConfigDict, ValidationError

from lm_eval_claimtasks.core.answers import Meaning
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.files.sheets import column_name
from lm_eval_claimtasks.files.tabular import Rows, dataset_rows, file_rows
from lm_eval_claimtasks.tasks.claim_table import FIELDS, USUAL_LABELS, spelling

# YAML reads each of these as a boolean, so there is no telling which one was written.
_YAML_BOOLEANS = {True: ("true", "yes", "on"), False: ("false", "no", "off")}


class Source(BaseModel):
    """A YAML's `dataset_kwargs`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    file: Path | None = None
    dataset: str | None = None
    name: str | None = None
    split: str | None = None
    revision: str | None = None
    columns: dict[str, str | list[str] | None] = {}
    labels: dict[Any, Any] = {}

    @classmethod
    def from_yaml(cls, given: Mapping[str, Any], folder: Path) -> "Source":
        try:
            source = cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            raise ClaimTasksError(
                f"{'.'.join(map(str, ['dataset_kwargs', *fault['loc'][:2]]))}: {fault['msg']}. "
                f"Its keys: {', '.join(cls.model_fields)}."
            ) from None
        refuse(source._faults(), "Faults in dataset_kwargs", "See docs/own-claims.md.")
        local = source.dataset and folder / Path(source.dataset).expanduser()
        return source.model_copy(
            update={
                "file": source.file and folder / source.file.expanduser(),
                "dataset": str(local) if local and local.exists() else source.dataset,
            }
        )

    def _faults(self) -> list[str]:
        faults = ["give file or dataset, not both"] if self.file and self.dataset else []
        for key in ("name", "split", "revision"):
            if getattr(self, key) and not self.dataset:
                faults.append(f"{key} takes effect only beside dataset")
        for field, names in self.columns.items():
            if field not in FIELDS:
                faults.append(f"columns: {field} is none of {', '.join(FIELDS)}")
            elif isinstance(names, list) and field != "image":
                faults.append(f"columns: only image can have several columns, not {field}")
            elif not names and field in ("claim", "label"):
                faults.append(f"columns: {field} needs a column")
        if unknown := [v for v in self.labels.values() if spelling(v) not in USUAL_LABELS]:
            return faults + [
                f"labels: {value} is none of support, refute, NEI" for value in unknown
            ]
        words = Counter(word for word, _ in set(self._own_meanings()))
        return faults + [f"labels: {word!r} has two meanings" for word, n in words.items() if n > 1]

    @property
    def mapped(self) -> dict[str, list[str]]:
        """The columns of each field that the YAML names."""
        return {f: [*map(column_name, always_iterable(n))] for f, n in self.columns.items()}

    @property
    def meanings(self) -> dict[str, Meaning]:
        return USUAL_LABELS | dict(self._own_meanings())

    def _own_meanings(self) -> list[tuple[str, Meaning]]:
        return [
            (word, USUAL_LABELS[spelling(value)])
            for key, value in self.labels.items()
            for word in (_YAML_BOOLEANS[key] if isinstance(key, bool) else [spelling(key)])
        ]

    def read(self) -> Rows:
        needed = {"claim": ["claim"], "label": ["label"]} | self.mapped
        required = tuple(name for names in needed.values() for name in names)
        if self.file:
            return file_rows(self.file, required)
        return _data_set(str(self.dataset), self.name, self.split, self.revision, required)


def _data_set(
    path: str, name: str | None, split: str | None, revision: str | None, required: tuple[str, ...]
) -> Rows:
    import datasets

    saved = any(Path(path, marker).exists() for marker in ("state.json", "dataset_dict.json"))
    if saved and (name or revision):
        raise ClaimTasksError(f"{path} is a saved data set, which has no name or revision.")
    try:
        if saved:
            found = datasets.load_from_disk(path)
        else:
            found = datasets.load_dataset(path, name, split=split, revision=revision)
    except Exception as error:  # The library's errors share no base class.
        raise ClaimTasksError(f"The data set {path} cannot be loaded: {error}") from None
    if isinstance(found, datasets.DatasetDict):
        if split not in found and (split or len(found) > 1):
            raise ClaimTasksError(f"Set dataset_kwargs.split to one of {', '.join(found)}.")
        found = found[split or next(iter(found))]
    elif saved and split not in (None, str(found.split)):
        raise ClaimTasksError(f"{path} has no splits. Remove dataset_kwargs.split.")
    return dataset_rows(found, path, required)
