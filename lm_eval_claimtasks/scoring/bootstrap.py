"""Uncertainty from resampling whole clusters, with a fixed seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from lm_eval_claimtasks.scoring.metrics import Floats, Statistic, Tally

RESAMPLES = 2000
SEED = 12345
_CELLS_AT_ONCE = 250_000
_TIE = 1e-12

_Draw = Callable[[np.random.Generator, int, int], Floats]


@dataclass(frozen=True)
class Estimate:
    """None stands for undefined."""

    value: float | None
    stderr: float | None
    clusters: int

    def interval(self, floor: float = 0.0) -> tuple[float, float] | None:
        """95%. Student's t keeps the coverage when clusters are few."""
        from scipy.special import stdtrit

        if self.value is None or self.stderr is None:
            return None
        widening = (self.clusters / (self.clusters - 1)) ** 0.5
        half = float(stdtrit(self.clusters - 1, 0.975)) * self.stderr * widening
        return max(floor, self.value - half), min(1.0, self.value + half)


@dataclass(frozen=True)
class Difference:
    difference: float | None
    low: float | None
    high: float | None
    p: float | None


def estimate(tally: Tally, metrics: Iterable[str]) -> dict[str, Estimate]:
    statistics = {metric: tally.statistic(metric) for metric in metrics}
    totals = _weighted_totals([s.counts for s in statistics.values()], _with_replacement)
    return {
        metric: _summarise(statistic.value, statistic.of_totals(total), statistic.present.sum())
        for (metric, statistic), total in zip(statistics.items(), totals, strict=True)
    }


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
        gap = _summarise(b.value - a.value, gaps, (a.present | b.present).sum())
        low, high = gap.interval(floor=-1.0) or (None, None)
        differences[metric] = Difference(gap.value, low, high, None if gap.value is None else p)
    return differences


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


def _summarise(value: float, resampled: Floats, clusters: int) -> Estimate:
    stderr = float(np.nanstd(resampled, ddof=1)) if clusters > 1 else None
    return Estimate(defined(value), stderr, int(clusters))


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
