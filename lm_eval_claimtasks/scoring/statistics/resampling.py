"""Seeded random weights for whole clusters, and a statistic's totals under them."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Statistic

RESAMPLES = 2000
SEED = 12345
_CELLS_AT_ONCE = 250_000

Draw = Callable[[np.random.Generator, int, int], Floats]
"""Gives so many rows of weights for so many clusters."""


def with_replacement(rng: np.random.Generator, rows: int, clusters: int) -> Floats:
    picks = rng.integers(clusters, size=(rows, clusters)) + clusters * np.arange(rows)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


def coin_flips(rng: np.random.Generator, rows: int, clusters: int) -> Floats:
    return rng.integers(2, size=(rows, clusters)).astype(float)


def weighted_totals(statistics: Sequence[Statistic], draw: Draw) -> list[Floats]:
    """For statistics on the same clusters, their totals under the same `RESAMPLES` weightings."""
    if not statistics:
        return []
    counts = np.hstack([each.counts for each in statistics])
    step = max(1, _CELLS_AT_ONCE // len(counts))
    blocks = [
        _weights(draw, done, min(step, RESAMPLES - done), len(counts)) @ counts
        for done in range(0, RESAMPLES, step)
    ]
    ends = np.cumsum([each.counts.shape[1] for each in statistics])
    return np.hsplit(np.vstack(blocks), ends[:-1])


@lru_cache(maxsize=8)  # Every task and run on the same claims asks for the same ones.
def _weights(draw: Draw, start: int, rows: int, clusters: int) -> Floats:
    return draw(np.random.default_rng([SEED, start]), rows, clusters)
