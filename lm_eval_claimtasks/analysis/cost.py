"""`claimtasks cost`: what a run's tokens cost, and what the whole split will."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.reply import Reply, Usage, total_usage
from lm_eval_claimtasks.scoring.statistics.standard_errors import margins
from lm_eval_claimtasks.scoring.statistics.statistic import Statistic

_MILLION = 1e6
_FEW_CLUSTERS = 10
_WRITE_PRICE_RATIO = 1.25
"""To the input price, at OpenAI and at Anthropic."""


@dataclass(frozen=True)
class Prices:
    """For a million tokens."""

    input: float
    output: float
    cached: float | None = None
    """The input price by default."""
    cache_write: float | None = None
    """`_WRITE_PRICE_RATIO` times the input price by default."""

    def of(self, usage: Usage | None) -> float:
        if usage is None:
            return 0.0
        cached = self.input if self.cached is None else self.cached
        write = self.input * _WRITE_PRICE_RATIO if self.cache_write is None else self.cache_write
        plain_tokens = max(0, usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens)
        total = (
            plain_tokens * self.input
            + usage.cached_tokens * cached
            + usage.cache_write_tokens * write
            + usage.completion_tokens * self.output
        )
        return total / _MILLION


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
    spent = prices.of(usage)
    remarks = _remarks_on_replies(replies) + _remarks_on_prices(usage, prices)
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
    if prices.cached is not None and len(run.records) < run.size:
        remarks.append(
            "A pilot's claims share few charts, so it reads less from the provider's cache than "
            "the whole split will. The estimate does not allow for that saving."
        )
    if len(totals) == 1:
        remarks.append("The claims are all from one cluster, which gives no interval. Run more.")
        return Cost(run, remarks, usage, spent, whole)
    if len(totals) < _FEW_CLUSTERS:
        remarks.append(
            f"The claims are from only {len(totals)} clusters, so the interval is rough."
        )
    # The finite-population correction: only the claims with unknown costs add error.
    scale = (claims * (claims - known_claims)) ** 0.5
    down, up = margins(Statistic(totals))
    return Cost(
        run, remarks, usage, spent, whole, max(spent, whole - scale * down), whole + scale * up
    )


def _remarks_on_replies(replies: Sequence[Reply]) -> list[str]:
    remarks = []
    if lacking := sum(reply.usage is None for reply in replies):
        remarks.append(
            f"{lacking:,} of {len(replies):,} replies have no token counts. They are left out of "
            "what was spent, and estimated for the whole split."
        )
    if cut_off := sum(turn.cut_off for reply in replies for turn in reply.turns):
        remarks.append(f"{cut_off:,} replies were cut off. A higher token limit will cost more.")
    return remarks


def _remarks_on_prices(usage: Usage, prices: Prices) -> list[str]:
    remarks = []
    if usage.cached_tokens and prices.cached is None:
        remarks.append(
            f"{usage.cached_tokens:,} cached tokens are counted at the full input price. "
            "Give theirs with --cached-price."
        )
    if usage.cache_write_tokens and prices.cache_write is None:
        remarks.append(
            f"{usage.cache_write_tokens:,} tokens written to the cache are counted at "
            f"{_WRITE_PRICE_RATIO} times the input price. For another, give --cache-write-price."
        )
    return remarks
