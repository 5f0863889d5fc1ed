"""The difference between two runs on the same claims: a randomisation test and its interval.

The clusters are split at random into two halves, many times. The p-value is the share of splits
whose halves disagree on which run is ahead. For a share such as accuracy, that is Fisher's test
that swaps the runs' answers cluster by cluster. The interval holds the differences that the same
test does not reject, which is Hartigan's interval from subsamples.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.statistics.intervals import TAIL
from lm_eval_claimtasks.scoring.statistics.resampling import RESAMPLES, coin_flips, weighted_totals
from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Statistic

SIGNIFICANCE = 2 * TAIL
MIN_CLUSTERS = 6
"""With fewer, no outcome of the test is significant: five clusters all agree one time in 16."""
POWER = 0.8
_DECIMALS = 12  # Rounding errors must not break ties.


@dataclass(frozen=True)
class Difference:
    """The second run's score minus the first's. None stands for undefined."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    clusters: int

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p < SIGNIFICANCE

    @property
    def has_too_few_clusters(self) -> bool:
        return self.clusters < MIN_CLUSTERS

    def growth_needed(self) -> float | None:
        """How many times as many claims would show a true gap of this size, with `POWER`."""
        from scipy.special import ndtri

        if self.low is None or self.high is None or self.difference is None:
            return None
        is_tie = round(self.difference, _DECIMALS) == 0
        if is_tie or self.is_significant or self.has_too_few_clusters:
            return None
        stderr = (self.high - self.low) / (2 * ndtri(1 - TAIL))
        return float(((ndtri(1 - TAIL) + ndtri(POWER)) * stderr / self.difference) ** 2)


def paired_differences(
    first: Tally, second: Tally, metrics: Iterable[str]
) -> dict[str, Difference]:
    names = list(metrics)
    halved = _halved([tally.statistic(name) for name in names for tally in (first, second)])
    return {
        name: _difference(a, b)
        for name, a, b in zip(names, halved[0::2], halved[1::2], strict=True)
    }


def p_values(statistics: Sequence[Statistic]) -> dict[tuple[int, int], float]:
    """Of one metric in several runs, for each two of their positions in ascending order."""
    pairs = combinations(enumerate(_halved(statistics)), 2)
    return {(i, j): _p_value(*_ranges(a, b), _clusters(a, b)) for (i, a), (j, b) in pairs}


@dataclass(frozen=True)
class _Halved:
    statistic: Statistic
    halves: Floats
    """Its value on either half of each split: two rows of `RESAMPLES`."""


def _halved(statistics: Sequence[Statistic]) -> list[_Halved]:
    found = []
    for each, totals in zip(statistics, weighted_totals(statistics, coin_flips), strict=True):
        halves = np.stack([each.of_totals(totals), each.of_totals(each.total - totals)])
        found.append(_Halved(each, halves))
    return found


def _clusters(first: _Halved, second: _Halved) -> int:
    return min(first.statistic.clusters, second.statistic.clusters)


def _ranges(first: _Halved, second: _Halved) -> tuple[Floats, Floats]:
    """For each split, the lower and the higher of its halves' differences.

    A split with an empty half rules no difference out.
    """
    one, other = (second.halves - first.halves).round(_DECIMALS)
    bias = round(second.statistic.bias - first.statistic.bias, _DECIMALS)
    lower, higher = np.minimum(one, other) - max(0, bias), np.maximum(one, other) - min(0, bias)
    is_empty, widest = np.isnan(lower), first.statistic.maximum
    return np.where(is_empty, -widest, lower), np.where(is_empty, widest, higher)


def _p_value(lower: Floats, higher: Floats, clusters: int) -> float:
    # A split disagrees if its range holds 0. The whole sample's difference lies within each range,
    # so the ranges that miss 0 are all on one side of it.
    reaching_zero = int(min(np.count_nonzero(lower <= 0), np.count_nonzero(higher >= 0)))
    p = (reaching_zero + 1) / (RESAMPLES + 1)
    smallest_possible = min(1.0, 2.0 ** (1 - clusters))
    return max(p, smallest_possible)


def _difference(first: _Halved, second: _Halved) -> Difference:
    a, b = first.statistic, second.statistic
    if a.value is None or b.value is None:
        return Difference(None, None, None, None, 0)
    gap, clusters = b.value - a.value, _clusters(first, second)
    lower, higher = _ranges(first, second)
    p = _p_value(lower, higher, clusters)
    if clusters < MIN_CLUSTERS:
        return Difference(gap, -a.maximum, a.maximum, p, clusters)
    rank = int(SIGNIFICANCE * RESAMPLES)
    low, high = float(np.sort(lower)[rank - 1]), float(np.sort(higher)[-rank])
    # Runs that differ on none of n cases may still differ on this share of all cases, by the exact
    # binomial bound. It keeps the interval from having no width, and never overrules the test.
    margin = 1 - TAIL ** (1 / min(a.size, b.size))
    if p >= SIGNIFICANCE or abs(gap) > margin:
        low, high = min(low, gap - margin), max(high, gap + margin)
    low, high = max(low, -a.maximum), min(high, a.maximum)
    return Difference(gap, low + 0.0, high + 0.0, p, clusters)  # Adding 0.0 turns -0.0 into 0.0.
