"""The figures of one section of the report: runs that share claims."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from lm_eval_claimtasks.analysis.audit import Blind, blind
from lm_eval_claimtasks.analysis.compare import Comparison
from lm_eval_claimtasks.analysis.facets import facets_of
from lm_eval_claimtasks.analysis.reading.runs import Run, alike_in_probabilities, short_names
from lm_eval_claimtasks.core.benchmarks import Figure
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.probabilities import ReliabilityBin
from lm_eval_claimtasks.scoring.statistics.differences import Difference, paired_differences
from lm_eval_claimtasks.scoring.statistics.intervals import Estimate, estimate

_MOST_SLICES = 20  # A user's own column can have as many values as there are claims.


@dataclass(frozen=True)
class SliceRow:
    """None stands for a run, or two runs, with none of the slice's claims."""

    name: str
    claims: int
    accuracies: list[Estimate | None]
    gaps: list[Difference | None]
    """Each later run minus the first, on the claims that both have."""


class Summary:
    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        self.runs = runs
        # Metrics use the probabilities that all runs have. Cards show each run's own.
        scored = alike_in_probabilities(runs)
        self.options = options
        by_completeness = sorted(runs, key=_incompleteness)
        self._fullest = by_completeness[0]
        self.spec = self._fullest.spec
        self.labels = self.spec.setting.labels
        self.claims = _claims_of(by_completeness)
        self.tasks = list(dict.fromkeys(run.spec.name for run in runs))
        self.names = short_names(runs)
        self.marks = [mark for mark in runs[0].marks if all(mark in run.marks for run in runs)]
        self.scores = [estimate(run.tally, run.metrics) for run in scored]
        self.reliability = [_reliability(run) for run in scored]
        self.metrics = list(dict.fromkeys(metric for run in runs for metric in run.metrics))
        metrics = list(dict.fromkeys([self.spec.primary_metric, *self.metrics]))
        self.comparisons = [
            Comparison.of(scored[0], run, [self.names[0], name], metrics)
            for run, name in zip(scored[1:], self.names[1:], strict=True)
        ]
        self.facets, self.remarks = facets_of(self._fullest, self.claims, options)
        if self._fullest.submission:
            self.remarks.append("To see a submission's evidence, also name a run on its claims.")
        guesses = self._blind()
        for record in guesses.records:
            outcomes = self.facets.setdefault("blind classifier", defaultdict(set))
            outcomes["gets it right" if record.correct else "misses it"].add(record.claim.id)
        share = 1 / len(self.labels)
        self.chance = [Figure("Chance", "acc", share), Figure("Chance", "pair_acc", share**2)]
        self.figures = [*self.chance, *guesses.figures, *self._published()]

    @property
    def has_partial_runs(self) -> bool:
        return any(len(run.records) < len(self.claims) for run in self.runs)

    @property
    def headline_metrics(self) -> list[str]:
        """Those that get a panel of bars."""
        defined = {m for scores in self.scores for m in scores if scores[m].value is not None}
        wanted = dict.fromkeys([self.spec.primary_metric, "pair_acc", "acc", "macro_f1"])
        return [metric for metric in wanted if metric in defined]

    def _published(self) -> list[Figure]:
        if not all(run.release for run in self.runs):
            return []
        return list(dict.fromkeys(f for run in self.runs for f in run.spec.figures(run.release)))

    def _blind(self) -> Blind:
        if not all(claim.text and claim.label for claim in self.claims):
            return Blind(())
        try:
            return blind(self.spec, self._fullest.options(self.options), self.claims)
        except ClaimTasksError as error:
            self.remarks.append(f"No blind classifier: {error}")
            return Blind(())

    def confusion(self, run: Run) -> Mapping[tuple[str | None, str | None], int]:
        """By gold label and answer, how many claims."""
        return Counter((record.claim.label, record.prediction) for record in run.records)

    def largest_slices(self, facet: str) -> list[SliceRow]:
        largest = islice(self.facets[facet].items(), _MOST_SLICES)
        return [self._slice_row(name, ids) for name, ids in largest]

    def _slice_row(self, name: str, ids: set[str]) -> SliceRow:
        accuracies = [_accuracy(run, ids) for run in self.runs]
        gaps = [_gap(comparison, ids) for comparison in self.comparisons]
        return SliceRow(name, len(ids), accuracies, gaps)


def _incompleteness(run: Run) -> tuple[bool, bool, int]:
    """A submission may lack the claims' text and facets, and a control lacks their evidence."""
    return run.submission, run.control is not None, -len(run.records)


def _claims_of(runs: Sequence[Run]) -> list[Claim]:
    """Every claim of any run, as the first run that has it logged it."""
    claims: dict[str, Claim] = {}
    for run in runs:
        for claim in run.plain_claims:
            claims.setdefault(claim.id, claim)
    return list(claims.values())


def _reliability(run: Run) -> list[ReliabilityBin]:
    return run.tally.probabilities.reliability() if "ece" in run.metrics else []


def _accuracy(run: Run, ids: Collection[str]) -> Estimate | None:
    if run.by_id.keys().isdisjoint(ids):
        return None
    return estimate(run.within(ids), ["acc"])["acc"]


def _gap(comparison: Comparison, ids: Collection[str]) -> Difference | None:
    first, second = comparison.first, comparison.second
    if first.by_id.keys().isdisjoint(ids):
        return None
    return paired_differences(first.within(ids), second.within(ids), ["acc"])["acc"]
