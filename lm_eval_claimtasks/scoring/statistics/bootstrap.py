"""The previous interface, until the leaderboard, the report and `cost` have moved off it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.statistics import differences, standard_errors
from lm_eval_claimtasks.scoring.statistics.differences import (
    SIGNIFICANCE,
    Difference,
    paired_differences,
)
from lm_eval_claimtasks.scoring.statistics.intervals import korn_graubard
from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Statistic

__all__ = ["SIGNIFICANCE", "Difference", "paired_differences"]


@dataclass(frozen=True)
class Estimate:
    value: float | None
    statistic: Statistic

    def interval(self) -> tuple[float | None, float | None] | None:
        found = korn_graubard(self.statistic)
        return None if found.value is None else (found.low, found.high)

    def reach(self) -> tuple[float, float]:
        return standard_errors.reach(self.statistic)


def estimate(tally: Tally, metrics: Iterable[str]) -> dict[str, Estimate]:
    return {metric: estimates([tally.statistic(metric)])[0] for metric in metrics}


def estimates(statistics: Sequence[Statistic]) -> list[Estimate]:
    return [Estimate(each.value, each) for each in statistics]


def cluster_sizes(statistic: Statistic) -> Floats:
    return statistic.denominators


def p_values(pairs: Sequence[tuple[Statistic, Statistic]]) -> list[float]:
    return [differences.p_values(pair)[0, 1] for pair in pairs]
