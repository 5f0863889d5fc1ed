"""What a benchmark declares about itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import OpenReader
from lm_eval_claimtasks.core.settings import Setting


@dataclass(frozen=True)
class Figure:
    """A published score, shown for comparison with a run's."""

    name: str
    metric: str
    value: float


@dataclass(frozen=True)
class BlindSplit:
    """The claims for a classifier that never sees the evidence."""

    description: str
    testing: Sequence[Claim]
    training: Sequence[Claim] | None
    """None where there is no other split, so the test claims are cross-validated by cluster."""


@dataclass(frozen=True)
class Benchmark:
    """All that scoring and analysis know of a benchmark."""

    settings: Mapping[str, Setting]
    splits: tuple[str, ...]
    reader: OpenReader
    main_tasks: tuple[str, ...] = ()
    """The tasks that a file of predictions is matched against, one for each set of claims."""
    shot_splits: Mapping[str, str] = field(default_factory=dict)
    """For each evaluated split, the one that its few-shot examples come from."""
    published: Callable[[Setting, str], Sequence[Figure]] = lambda _setting, _split: ()
    prediction_sheet: Callable[[Path], Sequence[tuple[str, Mapping[str, str]]]] | None = None
    """Reads the authors' own CSV, as each row's id and cells. One cell is `predicted_label`."""
    pair_facet: str | None = None
    """The facet that says how the halves of a pair differ."""
    audited: Mapping[str, str] = field(default_factory=dict)
    """The task for each of its rows in `claimtasks audit`."""
    blind_splits: Mapping[str, str] = field(default_factory=dict)
    """For each evaluated split, the one that the blind classifier learns from."""
    audit_claims: Callable[[Options], BlindSplit] | None = None
    """For an audit on other claims than the task's own."""
    configured: Callable[[Mapping[str, Any], Path], OpenReader] | None = None
    """The reader for a YAML's `dataset_kwargs`, given the YAML's folder."""
    answers_for: Callable[[tuple[str, ...]], Answers] | None = None
    """The answers for a set of labels, where the labels depend on the data."""
    spellings_in: Callable[[Mapping[str, Any]], Mapping[str, str | None]] = lambda _kwargs: {}
    """The label for each spelling that a YAML's `dataset_kwargs` map."""
