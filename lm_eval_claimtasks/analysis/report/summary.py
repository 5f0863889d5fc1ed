"""The figures of one section of the report: runs that are on the same claims."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from lm_eval_claimtasks.analysis.audit import Blind, blind
from lm_eval_claimtasks.analysis.compare import Comparison
from lm_eval_claimtasks.analysis.facets import facets_of
from lm_eval_claimtasks.analysis.reading.runs import Run, short_names
from lm_eval_claimtasks.core.benchmarks import Figure
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.statistics.bootstrap import (
    Difference,
    Estimate,
    estimate,
    paired_differences,
)

_MOST_SLICES = 20  # A user's own column can have as many values as there are claims.


@dataclass(frozen=True)
class Slice:
    name: str
    claims: int
    accuracies: list[Estimate]
    gaps: list[Difference]
    """Each later run minus the first."""


class Summary:
    def __init__(self, runs: Sequence[Run], options: Options) -> None:
        # A submission may lack the claims' text, their facets and their data folder.
        self._fullest = min(runs, key=lambda run: run.submission)
        self.runs = runs
        self.options = options
        self.spec = self._fullest.spec
        self.claims = [record.claim for record in self._fullest.records]
        self.labels = list(dict.fromkeys(each for run in runs for each in run.spec.setting.labels))
        self.tasks = list(dict.fromkeys(run.spec.name for run in runs))
        self.names = short_names(runs)
        self.marks = [mark for mark in runs[0].marks if all(mark in run.marks for run in runs)]
        self.scores = [estimate(run.tally, run.metrics) for run in runs]
        self.metrics = list(dict.fromkeys(metric for run in runs for metric in run.metrics))
        self.comparisons = [
            Comparison.of(runs[0], run, [self.names[0], name])
            for run, name in zip(runs[1:], self.names[1:], strict=True)
        ]
        self.facets, self.lacks = facets_of(self._fullest, options)
        if self._fullest.submission:
            self.lacks.append("To see a submission's evidence, name a run on its claims with it.")
        guesses = self._blind()
        for record in guesses.records:
            outcomes = self.facets.setdefault("blind classifier", defaultdict(set))
            outcomes["gets it right" if record.correct else "misses it"].add(record.claim.id)
        share = 1 / len(self.labels)
        self.chance = [Figure("Chance", "acc", share), Figure("Chance", "pair_acc", share**2)]
        self.figures = [*self.chance, *guesses.figures, *self._published()]

    def _published(self) -> list[Figure]:
        if not all(run.release for run in self.runs):
            return []
        return list(dict.fromkeys(f for run in self.runs for f in run.spec.figures(run.release)))

    def _blind(self) -> Blind:
        try:
            if all(claim.text and claim.label for claim in self.claims):
                return blind(self.spec, self._fullest.options(self.options), self.claims)
        except ClaimTasksError as error:
            self.lacks.append(f"No blind classifier: {error}")
        return Blind(())

    def confusion(self, run: Run) -> Mapping[tuple[str | None, str | None], int]:
        return Counter((record.claim.label, record.prediction) for record in run.records)

    def slices(self, facet: str) -> list[Slice]:
        """The largest of them."""
        return [self._slice(*each) for each in islice(self.facets[facet].items(), _MOST_SLICES)]

    def _slice(self, name: str, ids: Container[str]) -> Slice:
        first, *later = tallies = [run.within(ids) for run in self.runs]
        accuracies = [estimate(tally, ["acc"])["acc"] for tally in tallies]
        gaps = [paired_differences(first, tally, ["acc"])["acc"] for tally in later]
        return Slice(name, len(first.records), accuracies, gaps)
