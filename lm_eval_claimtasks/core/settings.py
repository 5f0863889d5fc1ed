"""A setting: one way to ask a benchmark's questions, and the metrics that go with it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from lm_eval_claimtasks.core.answers import Answers, Meaning

FROM_DATA = "auto"
"""The name of a placeholder setting, which is replaced once the claims' labels are known."""


@dataclass(frozen=True)
class OwnMetrics:
    """The metrics that a setting has beside those of every task."""

    slices: Mapping[str, tuple[str, Collection[str]]] = field(default_factory=dict)
    """For each suffix of a metric's name, the facet and the values that it is limited to."""
    f1: Mapping[str, str] = field(default_factory=dict)
    """For each metric's name, the label whose F1 it reports."""
    rates: Mapping[str, str] = field(default_factory=dict)
    """For each metric's name, the label whose share of the answers it reports."""


@dataclass(frozen=True)
class Submission:
    """A shared task's file: JSON records of an id and a label, which must be spelled exactly."""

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

    @property
    def supporting_label(self) -> str | None:
        """The label that says that a claim is true, if there is one."""
        return self.answers.meanings.get(Meaning.SUPPORT)
