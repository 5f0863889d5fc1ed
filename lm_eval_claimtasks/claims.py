"""The vocabulary that the rest of the pack shares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from lm_eval_claimtasks.answers import Answers
from lm_eval_claimtasks.options import Options

Doc = Mapping[str, Any]
"""A claim as prompt hooks get it."""

IMAGE = "<image>"
"""Marks an image's place in a prompt."""


@dataclass(frozen=True)
class Setting:
    """One way to ask a benchmark's questions: what the model gets and what it may answer."""

    answers: Answers
    images: int = 0
    table: str | None = None
    """Which kind of table text the prompt holds, if any."""
    context: str | None = None
    explained: bool = False

    @property
    def labels(self) -> tuple[str, ...]:
        return self.answers.labels


@dataclass(frozen=True, slots=True)
class Claim:
    id: str
    label: str | None
    cluster: str
    """The chart or paper. Claims in one cluster are not independent."""
    text: str = ""
    caption: str = ""
    pair: str | None = None
    facets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """What results can be sliced by."""
    images: tuple[Path, ...] = ()
    table: str = ""
    context: str = ""
    reference: tuple[tuple[str, str, str], ...] = ()
    """The chart's gold triplets."""


def pair_id(value: object) -> str | None:
    """None for the ways that data says that a claim has no other half."""
    text = "" if value is None else str(value).strip()
    return None if text.lower() in ("no pair", "") else text


@dataclass(frozen=True)
class Split:
    claims: Sequence[Claim]
    size: int
    """How many claims a whole run evaluates."""
    release: str | None
    """The official release that the claims were recognised as, if any."""
    notes: tuple[str, ...] = ()
    """What a reader of the score must know, such as that the data is generated."""

    def is_whole(self, evaluated: int) -> bool:
        return self.release is not None and evaluated == self.size

    def describe(self, evaluated: int) -> list[str]:
        """What a score on this many of the claims must say of itself."""
        if evaluated < self.size:
            return [*self.notes, f"partial: {evaluated:,} of {self.size:,} claims"]
        return [*self.notes] if self.release else [*self.notes, f"{evaluated:,} claims"]


@dataclass(frozen=True)
class Evidence:
    claims: Sequence[Claim]
    """Those that have all their files."""
    lacks: Sequence[str] = ()
    """For the others: what is missing, where it goes and how to get it."""
    notes: tuple[str, ...] = ()
    instead: tuple[str, ...] = ()
    """Tasks that need none of what is missing."""
    departures: tuple[str, ...] = ()
    """How the evidence differs from the official, or may. Each makes a run unofficial."""
    verified: bool = False
    """Whether it was checked against its publisher's checksums."""


class Reader(Protocol):
    """One split of one benchmark in one setting."""

    @property
    def folder(self) -> Path: ...

    def split(self) -> Split:
        """The claims and labels, without touching an image."""

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        """The claims with all that their prompts and their scoring need."""

    def references(self, claims: Sequence[Claim]) -> Evidence:
        """The claims with all that their scoring needs."""


@dataclass(frozen=True)
class Figure:
    """A score to read a run's against."""

    name: str
    metric: str
    value: float


@dataclass(frozen=True)
class Benchmark:
    settings: Mapping[str, Setting]
    reader: Callable[[Options, Setting, str], Reader]
    shot_splits: Mapping[str, str] = field(default_factory=dict)
    """For each evaluated split, the one that its few-shot examples come from."""
    published: Callable[[Setting, str], Sequence[Figure]] = lambda _setting, _split: ()
