"""The reader of every benchmark that is a plain table of claims."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import first_few
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import CUSTOM_DATA, UNVERIFIED_IMAGES, Evidence, Reader
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.files.downloads import Remote
from lm_eval_claimtasks.files.store import Store
from lm_eval_claimtasks.files.tabular import Cells, NamedRows, file_rows
from lm_eval_claimtasks.tasks.claim_table import Fields, to_claims
from lm_eval_claimtasks.tasks.label_spellings import usual_spellings


class TableReader(Reader):
    """`split` gives complete claims, except that their images are names, not yet files."""

    @abstractmethod
    def find_images(self, names: Collection[Path]) -> tuple[Mapping[Path, Path], str]:
        """The file for each name that was found, and advice on getting the missing ones."""

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        names = dict.fromkeys(name for claim in claims for name in claim.images)
        files, advice = self.find_images(names)
        complete = []
        for claim in claims:
            if not claim.images:
                complete.append(claim)
            elif all(name in files for name in claim.images):
                complete.append(replace(claim, images=tuple(files[name] for name in claim.images)))
        if not (absent := [name.as_posix() for name in names if name not in files]):
            return Evidence(complete)
        count = f"{len(claims) - len(complete):,} of {len(claims):,} claims lack an image"
        return Evidence(complete, [f"{count} ({first_few(absent)}). {advice}"])


@dataclass(frozen=True)
class PinnedFile:
    name: str
    """Its place in the data folder."""
    remote: Remote
    digest: str
    """`content_digest` of its claims, so that a file saved again is still official."""


def content_digest(claims: Sequence[Claim]) -> str:
    content = [
        (c.text, c.label, c.caption, c.table, c.context, c.cluster, [p.name for p in c.images])
        for c in claims
    ]
    return fingerprint(sorted(content))


class PinnedReader(TableReader):
    """A published benchmark with a pinned file for each split. `fields` converts its rows."""

    FILES: Mapping[str, PinnedFile]
    COLUMNS: tuple[str, ...]
    """The required columns."""

    def __init__(self, options: Options, setting: Setting, split: str) -> None:
        self.folder = options.data_folder
        self.store = Store(self.folder, generable=False)
        self.setting, self.split_name = setting, split

    @abstractmethod
    def fields(self, cells: Cells) -> Fields:
        """The row under our names. A cell that is left out reaches neither a prompt nor a log."""

    def all_answers(self) -> Answers:
        """The file's labels. A setting with fewer leaves the other rows out."""
        return self.setting.answers

    def find_images(self, names: Collection[Path]) -> tuple[Mapping[Path, Path], str]:
        return {}, ""

    @cached_property
    def rows(self) -> NamedRows:
        file = self.FILES[self.split_name]
        return file_rows(self.store.fetch(file.name, file.remote), self.COLUMNS)

    @cached_property
    def _split(self) -> Split:
        file = self.FILES[self.split_name]
        every = to_claims(self.rows, self.fields, usual_spellings(self.all_answers()))
        claims = [claim for claim in every if claim.label in self.setting.labels]
        if (digest := content_digest(every)) != file.digest:
            remark = f"The claims in {file.name} have the digest {digest}, not {file.digest}."
            return Split(claims, len(claims), None, (CUSTOM_DATA,), remarks=(remark,))
        return Split(claims, len(claims), f"{self.split_name}@{file.remote.revision[:7]}")

    def split(self) -> Split:
        return self._split

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        found = super().evidence(claims)
        if any(claim.images for claim in claims):
            return replace(found, notes=(UNVERIFIED_IMAGES,))
        return replace(found, verified=self._split.release is not None)
