"""Uncertainty from resampling whole clusters, with a fixed seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lm_eval_claimtasks.scoring.metrics import Floats, Statistic, Tally

SIGNIFICANCE = 0.05
RESAMPLES = 2000
SEED = 12345
_CELLS_AT_ONCE = 250_000
_TIE = 1e-12
_UPPER = 1 - SIGNIFICANCE / 2
_ENOUGH_DIFFERING = 50
"""With this many clusters on which two runs differ, resampling alone keeps the coverage."""

_Draw = Callable[[np.random.Generator, int, int], Floats]


@dataclass(frozen=True)
class Estimate:
    """None stands for undefined."""

    value: float | None
    stderr: float | None
    skewness: float
    clusters: float
    """Kish's effective number, which is smaller than their count when their sizes are uneven."""

    def reach(self) -> tuple[float, float]:
        """How far below and above the value 95% reach, going by the spread that was seen.

        Student's t, and Johnson's correction on the side of the longer tail.
        """
        from scipy.special import ndtri, stdtrit

        clusters = max(2, self.clusters)
        stderr = (self.stderr or 0) * (clusters / (clusters - 1)) ** 0.5
        t = float(stdtrit(clusters - 1, _UPPER))
        lean = self.skewness * (2 * float(ndtri(_UPPER)) ** 2 + 1) / 6
        return stderr * (t + max(0, -lean)), stderr * (t + max(0, lean))

    def interval(
        self, worst: float = 0, best: float = 1, doubt: float = 1
    ) -> tuple[float, float] | None:
        """95%. Resampling knows nothing of a kind of cluster that the sample happened to miss.

        So each end also allows for as many clusters at `worst` or `best` as could have gone
        unseen. With nothing right, or everything, that is the Clopper-Pearson interval.
        `doubt` is how much of that allowance to make.
        """
        if (value := self.value) is None:
            return None
        unseen = doubt * (1 - (1 - _UPPER) ** (1 / self.clusters))
        down, up = self.reach()
        low = min(value - down, value + unseen * (worst - value))
        high = max(value + up, value + unseen * (best - value))
        return float(max(low, min(worst, value))), float(min(high, max(best, value)))


@dataclass(frozen=True)
class Difference:
    difference: float | None
    low: float | None
    high: float | None
    p: float | None


def estimate(tally: Tally, metrics: Iterable[str]) -> dict[str, Estimate]:
    statistics = {metric: tally.statistic(metric) for metric in metrics}
    return dict(zip(statistics, estimates([*statistics.values()]), strict=True))


def estimates(statistics: Sequence[Statistic]) -> list[Estimate]:
    """Of statistics on the same clusters, which then share their resamples."""
    totals = _weighted_totals([each.counts for each in statistics], _with_replacement)
    return [
        _summarise(each.value, each.of_totals(total), cluster_sizes(each))
        for each, total in zip(statistics, totals, strict=True)
    ]


def paired_differences(
    first: Tally, second: Tally, metrics: Iterable[str]
) -> dict[str, Difference]:
    """Second minus first, for two runs on the same claims."""
    pairs = {metric: (first.statistic(metric), second.statistic(metric)) for metric in metrics}
    both = [np.hstack([a.counts, b.counts]) for a, b in pairs.values()]
    resampled = _weighted_totals(both, _with_replacement)
    differences = {}
    for metric, totals, p in zip(pairs, resampled, p_values([*pairs.values()]), strict=True):
        a, b = pairs[metric]
        totals_a, totals_b = np.hsplit(totals, 2)
        gaps = b.of_totals(totals_b) - a.of_totals(totals_a)
        gap = _summarise(b.value - a.value, gaps, cluster_sizes(a) + cluster_sizes(b))
        differing = np.count_nonzero((a.counts != b.counts).any(axis=1))
        differences[metric] = _difference(gap, p, max(0, 1 - differing / _ENOUGH_DIFFERING))
    return differences


def cluster_sizes(statistic: Statistic) -> Floats:
    """Its counts alternate between numerators and denominators."""
    return np.asarray(statistic.counts[:, 1::2].sum(axis=1))


def p_values(pairs: Sequence[tuple[Statistic, Statistic]]) -> list[float]:
    """Two-sided, from swapping two runs' answers cluster by cluster.

    Unlike a bootstrap test, this keeps its level however few the clusters are.
    """
    statistics = {id(each): each for pair in pairs for each in pair}
    totals = _weighted_totals([each.counts for each in statistics.values()], _coin_flips)
    swapped = dict(zip(statistics, totals, strict=True))
    found = []
    for a, b in pairs:
        moved = swapped[id(b)] - swapped[id(a)]
        by_chance = b.of_totals(b.total - moved) - a.of_totals(a.total + moved)
        smaller = np.count_nonzero(np.abs(by_chance) < abs(b.value - a.value) - _TIE)
        found.append((RESAMPLES - int(smaller) + 1) / (RESAMPLES + 1))
    return found


def defined(value: float) -> float | None:
    return None if np.isnan(value) else value


def _summarise(value: float, resampled: Floats, sizes: Floats) -> Estimate:
    if np.isnan(value) or np.count_nonzero(sizes) < 2:
        return Estimate(defined(value), None, 0, 1)
    kept = resampled[~np.isnan(resampled)]
    stderr, centred = float(kept.std(ddof=1)), kept - kept.mean()
    skewness = float(np.mean(centred * centred * centred)) / stderr**3 if stderr > _TIE else 0
    return Estimate(value, stderr, skewness, float(sizes.sum() ** 2 / (sizes @ sizes)))


def _difference(gap: Estimate, p: float, doubt: float) -> Difference:
    """The interval is made to agree with the test, which is exact, on whether the gap may be 0."""
    if gap.value is None:
        return Difference(None, None, None, None)
    apart = p < SIGNIFICANCE
    ends = (0 if apart and gap.value > 0 else -1), (0 if apart and gap.value < 0 else 1)
    low, high = gap.interval(*ends, doubt) or ends
    return Difference(gap.value, *((low, high) if apart else (min(low, 0.0), max(high, 0.0))), p)


def _with_replacement(rng: np.random.Generator, rows: int, clusters: int) -> Floats:
    picks = rng.integers(clusters, size=(rows, clusters)) + clusters * np.arange(rows)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


def _coin_flips(rng: np.random.Generator, rows: int, clusters: int) -> Floats:
    return rng.integers(2, size=(rows, clusters)).astype(float)


def _weighted_totals(tables: Sequence[Floats], draw: _Draw) -> list[Floats]:
    """Each table's column sums under the same `RESAMPLES` random weightings of its rows."""
    if not tables:
        return []
    counts = np.hstack(tables)
    step = max(1, _CELLS_AT_ONCE // len(counts))
    blocks = [
        _weights(draw, done, min(step, RESAMPLES - done), len(counts)) @ counts
        for done in range(0, RESAMPLES, step)
    ]
    return np.hsplit(np.vstack(blocks), np.cumsum([table.shape[1] for table in tables])[:-1])


@lru_cache(maxsize=8)  # Every task and run on the same claims asks for the same ones.
def _weights(draw: _Draw, start: int, rows: int, clusters: int) -> Floats:
    return draw(np.random.default_rng([SEED, start]), rows, clusters)
