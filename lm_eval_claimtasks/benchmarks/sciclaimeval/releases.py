"""Which release of SciClaimEval a task reads, and its rows with their labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.benchmarks.sciclaimeval.organisers_results import (
    LABELS,
    RESULTS_CHECKSUMS,
    RESULTS_FILE,
    OrganisersResults,
    are_official,
    read_results,
)
from lm_eval_claimtasks.benchmarks.sciclaimeval.release_rows import (
    ListedSample,
    ReleaseRow,
    parse_rows,
)
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.files.checksums import has_checksum
from lm_eval_claimtasks.files.disk import read_json
from lm_eval_claimtasks.files.downloads import HubChecksums, HubFile, Remote
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.store import Store
from lm_eval_claimtasks.files.web import UnavailableError


@dataclass(frozen=True)
class Release:
    name: str
    repository: str
    revision: str
    task1_checksum: str | None = None
    advice: str = ""

    @property
    def checksums_file(self) -> tuple[str, HubChecksums]:
        remote = HubChecksums(self.repository, self.revision, "checksums.json")
        return f"sciclaimeval/checksums/{self.revision}.json", remote


_VAL = "alabnii/sciclaimeval-shared-task"
_TEST = "alabnii/sciclaimeval-shared-task-test"
VAL_V1_1 = Release(
    "v1.1",
    _VAL,
    "55ec80b427d9b4eaff8ed9b537a1ea6cb5d665d7",
    "cbf0db967f285875b7b283ed56f4fed93bf4627f84d8e7f3c39489bc56f289ab",
)
VAL_V1_0 = Release("v1.0", _VAL, "efb3807399acec43854fdf7741c1bcfe605a72b9")
TEST = Release(
    "v1.1",
    _TEST,
    "19c6e84aa1327f722db4d08c19b922257214780f",
    advice=f"The test input is gated: ask for access at https://huggingface.co/datasets/{_TEST}, "
    "then run `hf auth login` or set HF_TOKEN. sciclaimeval_val needs no access.",
)
_MAIN_FOLDER, _V1_0_FOLDER = "sciclaimeval/data", "sciclaimeval/v1.0/data"


@until_changed
def _read_rows(path: Path, subtask: int) -> list[ReleaseRow]:
    return parse_rows(ReleaseRow, read_json(path), path, LABELS[subtask])


class ReleaseFiles:
    def __init__(self, options: Options, split: str, subtask: int) -> None:
        self.store = Store(options.data_folder)
        self._split, self._subtask = split, subtask
        self._include_unlabelled = options.include_unlabelled
        self._lists: dict[str, Mapping[str, str] | None] = {}
        self.why_unchecked = ""
        self.release, self._folder = self._choose(options)

    def _choose(self, options: Options) -> tuple[Release, str]:
        """The two val releases use the same file names for other pictures, so they never mix."""
        if self._split == "test":
            return TEST, _MAIN_FOLDER
        wants_v1_0 = options.val_version == VAL_V1_0.name
        if wants_v1_0 and (self.store.root / _V1_0_FOLDER).exists():
            return VAL_V1_0, _V1_0_FOLDER
        # The main folder may hold a copy of v1.0 that the user put there.
        main = self.store.root / _MAIN_FOLDER
        names = [f"dev_task{subtask}_release.json" for subtask in (1, self._subtask)]
        name = next((name for name in names if (main / name).exists()), None)
        if name and not self.store.generated and not self._matches(VAL_V1_1, name, main / name):
            is_v1_0 = self._matches(VAL_V1_0, name, main / name)
            if is_v1_0 or (wants_v1_0 and is_v1_0 is None):
                return VAL_V1_0, _MAIN_FOLDER
        if wants_v1_0:
            return VAL_V1_0, _V1_0_FOLDER
        return VAL_V1_1, _MAIN_FOLDER

    def _matches(self, release: Release, record_path: str, path: Path) -> bool | None:
        if record_path == "dev_task1_release.json" and release.task1_checksum:
            return has_checksum(path, release.task1_checksum)
        listed = self._listed(*release.checksums_file)
        return None if listed is None else has_checksum(path, listed.get(f"data/{record_path}"))

    def _listed(self, name: str, remote: Remote) -> Mapping[str, str] | None:
        if name not in self._lists:
            try:
                self._lists[name] = self.store.checksums(name, remote)
            except UnavailableError as error:
                self._lists[name], self.why_unchecked = None, str(error)
        return self._lists[name]

    def is_unaltered(self, record_path: str, path: Path) -> bool | None:
        """Whether the file is the release's own. None if its checksum is unavailable."""
        return self._matches(self.release, record_path, path)

    def input_is_unaltered(self) -> bool | None:
        return self.is_unaltered(self._release_name, self._path)

    def results_are_unaltered(self) -> bool | None:
        """Beside the labels, the results file decides pairs and which rows get context."""
        if self._split != "test" or not self.store.find(*RESULTS_FILE):
            return True
        if self._subtask == 1 and self.results.has_known_samples:
            return True
        listed = self._listed(*RESULTS_CHECKSUMS)
        path = self.results.path
        return None if listed is None else has_checksum(path, listed.get(RESULTS_FILE[1].path))

    def locate(self, record_path: str) -> tuple[str, HubFile]:
        """A file's place in the data folder, and where it comes from."""
        release = self.release
        checksum = release.task1_checksum if record_path == "dev_task1_release.json" else None
        remote = HubFile(release.repository, release.revision, f"data/{record_path}", checksum)
        return f"{self._folder}/{record_path}", remote

    @property
    def _release_name(self) -> str:
        return f"{self._split}_task{self._subtask}_release.json"

    @property
    def _release_file(self) -> tuple[str, HubFile]:
        return self.locate(self._release_name)

    @cached_property
    def _path(self) -> Path:
        return self.store.fetch(*self._release_file, self.release.advice)

    @cached_property
    def _input(self) -> list[ReleaseRow]:
        return _read_rows(self._path, self._subtask)

    @cached_property
    def results(self) -> OrganisersResults:
        return read_results(self.store.fetch(*RESULTS_FILE))

    def _input_has_labels(self) -> bool:
        return any(row.label for row in self._input)

    @cached_property
    def rows(self) -> list[ReleaseRow]:
        """The rows to evaluate."""
        if self._split != "test":
            refuse(
                (row.id for row in self._input if not row.label),
                f"{self._path} has rows without a label",
                "Add their labels, or delete the file to have it downloaded again.",
            )
            return self._input
        rows = self._with_published_values()
        if self._include_unlabelled:
            return rows
        if labelled := [row for row in rows if row.label]:
            return labelled
        raise ClaimTasksError(
            f"No row of {self._path} has a label, there or in {self.results.path}. "
            f"To answer them for a submission: {flag('include_unlabelled')}"
        )

    def _with_published_values(self) -> list[ReleaseRow]:
        """The test input, with the labels or pairs that only the results file has."""
        if not self._input_has_labels():
            fields = set(ListedSample.model_fields)
        elif self._subtask == 1 and not any("pair" in row.model_fields_set for row in self._input):
            fields = {"pair"} if self.store.find(*RESULTS_FILE) else set()
        else:
            fields = set()
        samples = self.results.samples(self._subtask) if fields else []
        given = {s.id: s.model_dump(include=fields, exclude_unset=True) for s in samples}
        return [row.model_copy(update=given.get(row.id)) for row in self._input]

    def gold(self) -> Sequence[ListedSample]:
        """Every label of the split, without the gated input where the results file has them."""
        if self._split != "test" or (self.has_input() and self._input_has_labels()):
            return self.rows
        if not (samples := self.results.samples(self._subtask)):
            raise ClaimTasksError(f"{self.results.path} has no labels for subtask {self._subtask}.")
        return samples

    def has_input(self) -> bool:
        return self.store.find(*self._release_file) is not None

    def official_gold(self, with_input: bool) -> Sequence[ListedSample] | None:
        """The release's labelled rows, unless these are known to be other rows."""
        if self._split != "test":
            return None if self.input_is_unaltered() is False else self.rows
        if with_input and self.input_is_unaltered() is False:
            return None
        if self.has_input() and self._input_has_labels():
            labelled = [row for row in self.rows if row.label]
            return labelled if self._subtask == 1 and are_official(labelled) else None
        recognised = are_official(self.results.samples(1))
        return self.results.samples(self._subtask) if recognised else None
