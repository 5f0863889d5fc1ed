"""Standard errors, from a bootstrap of whole clusters."""

from collections.abc import Iterable

import numpy as np

from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.statistics.intervals import TAIL
from lm_eval_claimtasks.scoring.statistics.resampling import weighted_totals, with_replacement
from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Statistic


def standard_errors(tally: Tally, metrics: Iterable[str]) -> dict[str, float | None]:
    """None for a metric that rests on fewer than two clusters."""
    statistics = {metric: tally.statistic(metric) for metric in metrics}
    totals = weighted_totals([*statistics.values()], with_replacement)
    return {
        metric: float(_defined_values(each, total).std(ddof=1)) if each.clusters > 1 else None
        for (metric, each), total in zip(statistics.items(), totals, strict=True)
    }


def margins(statistic: Statistic) -> tuple[float, float]:
    """The lower and upper margins of the 95% interval of an unbounded mean, such as a cost.

    Student's t, with Johnson's correction on the side of the longer tail. It needs two clusters.
    """
    from scipy.special import ndtri, stdtrit

    values = _defined_values(statistic, weighted_totals([statistic], with_replacement)[0])
    spread = float(values.std(ddof=1))
    if np.isclose(values.min(), values.max(), atol=0):
        return 0, 0
    skewness = float(np.mean((values - values.mean()) ** 3)) / spread**3
    clusters = max(2, statistic.effective_clusters)
    stderr = spread * (clusters / (clusters - 1)) ** 0.5
    t = float(stdtrit(clusters - 1, 1 - TAIL))
    lean = skewness * (2 * float(ndtri(1 - TAIL)) ** 2 + 1) / 6
    return stderr * (t + max(0, -lean)), stderr * (t + max(0, lean))


def _defined_values(statistic: Statistic, totals: Floats) -> Floats:
    values = statistic.of_totals(totals)
    return values[~np.isnan(values)]
