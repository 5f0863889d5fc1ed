"""The vocabulary that the rest of the pack shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any

from lm_eval_claimtasks.answers import Answers, Meaning
from lm_eval_claimtasks.options import Options

Doc = Mapping[str, Any]
"""A claim as prompt hooks get it."""

IMAGE = "<image>"
"""Marks an image's place in a prompt."""

FROM_DATA = "auto"
"""The name of a setting that gives way to the one that the claims call for."""

CUSTOM_DATA = "custom data"
UNVERIFIED_IMAGES = "unverified images"


@dataclass(frozen=True)
class OwnMetrics:
    """The metrics that a setting has beside those of every task."""

    slices: Mapping[str, tuple[str, Collection[str]]] = field(default_factory=dict)
    """By a metric's ending, the facet and its values that the metric is limited to."""
    f1: Mapping[str, str] = field(default_factory=dict)
    """By name, the label whose F1 it is."""
    rates: Mapping[str, str] = field(default_factory=dict)
    """By name, the label whose share of the answers it is. Neither end is better."""


@dataclass(frozen=True)
class Submission:
    """A shared task's file: JSON records of an id and a label, which stands as it is spelled."""

    id_field: str
    label_field: str


@dataclass(frozen=True)
class Setting:
    """One way to ask a benchmark's questions: what the model gets and what it may answer."""

    answers: Answers
    images: int = 0
    table: str | None = None
    """Which kind of table text the prompt holds, if any."""
    context: str | None = None
    explained: bool = False
    primary_metric: str = "acc"
    own_metrics: OwnMetrics = OwnMetrics()
    submission: Submission | None = None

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
    setting: str | None = None
    """The name of the setting that fits the claims, where that depends on the data."""

    def is_whole(self, evaluated: int) -> bool:
        return self.release is not None and evaluated == self.size

    def describe(self, evaluated: int) -> list[str]:
        """What a score on this many of the claims must say of itself."""
        if evaluated < self.size:
            return [*self.notes, f"partial: {evaluated:,} of {self.size:,} claims"]
        return [*self.notes] if self.release else [*self.notes, f"{evaluated:,} claims"]


def altered_files(names: Collection[str]) -> str:
    """The departure of evidence that fails its checksums."""
    return f"{len(names):,} altered file{'s' * (len(names) > 1)}"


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


class Reader(ABC):
    """One split of one benchmark in one setting."""

    folder: Path
    """What the names of its images are relative to."""
    spellings: Mapping[str, Meaning] = MappingProxyType({})
    """How its file writes the labels, where a file of predictions may do likewise."""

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
        """Facets that no document holds, by claim id. One is empty if its file cannot be had."""
        return {}

    def published_runs(self, claims: Sequence[Claim]) -> Sequence["PublishedRun"]:
        """Other people's runs on these official claims, with the same kind of evidence."""
        return ()


@dataclass(frozen=True)
class Figure:
    """A score to read a run's against."""

    name: str
    metric: str
    value: float


@dataclass(frozen=True)
class PublishedRun:
    name: str
    """Short, and unique among a split's runs."""
    baseline: bool
    predictions: Mapping[str, str]
    """By claim id. Some may be none of the labels."""


@dataclass(frozen=True)
class BlindSplit:
    """The claims for a classifier that never sees the evidence."""

    description: str
    testing: Sequence[Claim]
    training: Sequence[Claim] | None
    """None where there is no other split, and folds of whole clusters take turns."""


OpenReader = Callable[[Options, Setting, str], Reader]


@dataclass(frozen=True)
class Benchmark:
    """All that scoring and analysis know of a benchmark."""

    settings: Mapping[str, Setting]
    splits: tuple[str, ...]
    reader: OpenReader
    main_tasks: tuple[str, ...] = ()
    """One for each set of claims: the tasks that a file of predictions may be taken for."""
    shot_splits: Mapping[str, str] = field(default_factory=dict)
    """For each evaluated split, the one that its few-shot examples come from."""
    published: Callable[[Setting, str], Sequence[Figure]] = lambda _setting, _split: ()
    prediction_sheet: Callable[[Path], Sequence[tuple[str, str, str]]] | None = None
    """Reads the authors' own CSV of predictions, as ids, labels as written, and explanations."""
    pair_facet: str | None = None
    """The facet that says how the halves of a pair differ."""
    audited: Mapping[str, str] = field(default_factory=dict)
    """By the name of its row in `claimtasks audit`, a task."""
    blind_splits: Mapping[str, str] = field(default_factory=dict)
    """For each evaluated split, the one that the blind classifier learns from."""
    audit_claims: Callable[[Options], BlindSplit] | None = None
    """For an audit on other claims than the task's own."""
    configured: Callable[[Mapping[str, Any], Path], OpenReader] | None = None
    """The reader for a YAML's `dataset_kwargs`, given the YAML's folder."""
