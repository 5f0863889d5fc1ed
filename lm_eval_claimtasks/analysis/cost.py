"""`claimtasks cost`: what a run's tokens cost, and what the whole split will."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.reply import Usage, total_usage
from lm_eval_claimtasks.scoring.metrics import Statistic
from lm_eval_claimtasks.scoring.statistics.bootstrap import estimates

_MILLION = 1e6
_FEW_CLUSTERS = 10


@dataclass(frozen=True)
class Prices:
    """For a million tokens."""

    input: float
    output: float

    def of(self, usage: Usage | None) -> float:
        if usage is None:
            return 0.0
        return (usage.prompt_tokens * self.input + usage.completion_tokens * self.output) / _MILLION


@dataclass(frozen=True)
class Cost:
    run: Run
    remarks: list[str]
    usage: Usage | None = None
    spent: float | None = None
    whole_split: float | None = None
    low: float | None = None
    high: float | None = None

    def as_json(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in ("spent", "whole_split", "low", "high")}


def cost(run: Run, prices: Prices) -> Cost:
    """The claims that have no counts, asked or not, are taken to cost what the others did."""
    records = [sample.record for sample in run.samples]
    replies = [reply for record in records for reply in record.replies]
    if not (usage := total_usage(replies)):
        cause = (
            "The run has no token counts: its backend gave none, or it is from an older version."
        )
        return Cost(run, [cause])
    spent, remarks = prices.of(usage), []
    if lacking := sum(reply.usage is None for reply in replies):
        remarks.append(
            f"{lacking:,} of {len(replies):,} replies have no token counts. They are left out of "
            "what was spent, and estimated for the whole split."
        )
    if cut_off := sum(reply.cut_off for reply in replies):
        remarks.append(f"{cut_off:,} replies were cut off. A higher token limit will cost more.")
    by_cluster = defaultdict(list)
    for record in records:
        if counted := [reply for reply in record.replies if reply.usage]:
            whole_claim = prices.of(total_usage(counted)) * len(record.replies) / len(counted)
            by_cluster[record.claim.cluster].append(whole_claim)
    totals = np.array([(sum(costs), len(costs)) for costs in by_cluster.values()])
    known, known_claims = map(float, totals.sum(axis=0))
    claims = len(records) + max(0, run.size - len(run.records))
    whole = known * claims / known_claims
    if claims == known_claims:
        return Cost(run, remarks, usage, spent, whole, whole, whole)
    if len(totals) == 1:
        remarks.append("The claims are all from one cluster, which gives no interval. Run more.")
        return Cost(run, remarks, usage, spent, whole)
    if len(totals) < _FEW_CLUSTERS:
        remarks.append(
            f"The claims are from only {len(totals)} clusters, so the interval is rough."
        )
    # What is known has no error, hence the finite-population correction.
    scale = (claims * (claims - known_claims)) ** 0.5
    (mean,) = estimates([Statistic(totals, lambda summed: summed[:, 0] / summed[:, 1])])
    down, up = mean.reach()
    return Cost(
        run, remarks, usage, spent, whole, max(spent, whole - scale * down), whole + scale * up
    )
