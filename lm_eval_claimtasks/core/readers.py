"""The interface through which a benchmark supplies its claims and their evidence."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.settings import Setting

CUSTOM_DATA = "custom data"
UNVERIFIED_IMAGES = "unverified images"


def altered_files(names: Collection[str]) -> str:
    """The note for evidence files that fail their checksums."""
    return "1 altered file" if len(names) == 1 else f"{len(names):,} altered files"


@dataclass(frozen=True)
class Evidence:
    claims: Sequence[Claim]
    """The claims that have all their files."""
    lacks: Sequence[str] = ()
    """For the other claims: which files are missing, where they go and how to get them."""
    notes: tuple[str, ...] = ()
    instead: tuple[str, ...] = ()
    """Tasks that need none of what is missing."""
    departures: tuple[str, ...] = ()
    """How the evidence differs from the official, or may. Each makes a run unofficial."""
    verified: bool = False
    """Whether it was checked against its publisher's checksums."""


class Reader(ABC):
    """One split of one benchmark in one setting."""

    folder: Path
    """What the names of its images are relative to."""

    @abstractmethod
    def split(self) -> Split:
        """The claims and labels, without touching an image."""

    @abstractmethod
    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        """The claims with all that their prompts and their scoring need."""

    def references(self, claims: Sequence[Claim]) -> Evidence:
        """The claims with all that their scoring needs."""
        return Evidence(claims)

    def gold(self, submitted: bool) -> Split:
        """The labels to score saved predictions on. The claims may have no text."""
        return self.split()

    def more_facets(self) -> Mapping[str, Mapping[str, Sequence[str]]]:
        """Facets from other files, by claim id. A facet is empty if its file is unavailable."""
        return {}

    def published_runs(self, claims: Sequence[Claim]) -> Sequence["PublishedRun"]:
        """Other people's runs on these official claims, with the same kind of evidence."""
        return ()


@dataclass(frozen=True)
class PublishedRun:
    name: str
    """Short, and unique among a split's runs."""
    baseline: bool
    predictions: Mapping[str, str]
    """By claim id. A prediction may be an invalid label."""


OpenReader = Callable[[Options, Setting, str], Reader]
