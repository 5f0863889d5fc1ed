"""The 95% interval of a score: Korn and Graubard's, for clustered samples."""

from collections.abc import Iterable
from dataclasses import dataclass

from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.statistics.statistic import Statistic

TAIL = 0.025
"""The probability beyond each end of an interval."""
_NO_VARIANCE = 1e-20


@dataclass(frozen=True)
class Estimate:
    """None stands for undefined."""

    value: float | None
    low: float | None
    high: float | None
    clusters: int


def estimate(tally: Tally, metrics: Iterable[str]) -> dict[str, Estimate]:
    return {metric: korn_graubard(tally.statistic(metric)) for metric in metrics}


def korn_graubard(statistic: Statistic) -> Estimate:
    """Clopper and Pearson's binomial interval, on the effective sample size."""
    from scipy.special import betaincinv

    if (value := statistic.value) is None:
        return Estimate(None, None, None, 0)
    share = min(1.0, max(0.0, value / statistic.maximum))  # BERTScore can pass 0 or 1.
    size = _effective_size(statistic, share)
    hits, misses = size * share, size * (1 - share)
    low = float(betaincinv(hits, misses + 1, TAIL)) if hits else 0.0
    high = float(betaincinv(hits + 1, misses, 1 - TAIL)) if misses else 1.0
    low, high = max(0.0, low * statistic.maximum - statistic.bias), high * statistic.maximum
    return Estimate(value, min(low, value), max(high, value), statistic.clusters)


def _effective_size(statistic: Statistic, share: float) -> float:
    """How many independent cases would be as precise, less an allowance for few clusters."""
    from scipy.special import stdtrit

    if statistic.clusters == 1:  # It shows nothing of how clusters vary, and counts as one case.
        return 1
    freedom = max(1, statistic.effective_clusters - 1)
    t_of_cases, t_of_clusters = stdtrit([max(freedom, statistic.size - 1), freedom], 1 - TAIL)
    allowance = float(t_of_cases / t_of_clusters) ** 2
    variance = statistic.variance() / statistic.maximum**2
    if variance < _NO_VARIANCE or share in (0, 1):
        return statistic.size * allowance
    size = share * (1 - share) / variance * allowance
    return min(size, statistic.size) if statistic.is_share else size
