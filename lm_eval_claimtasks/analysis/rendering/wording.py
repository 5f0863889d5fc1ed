"""How figures are written, wherever they are shown."""

from lm_eval_claimtasks.scoring.statistics.differences import Difference


def number(value: float | None, form: str = ".4f") -> str:
    return "N/A" if value is None else format(value, form)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def span(low: float | None, high: float | None, form: str = ".4f") -> str:
    return "N/A" if low is None else f"{number(low, form)} to {number(high, form)}"


def percent(value: float | None) -> str:
    return number(value, ".1%")


def points(change: float | None) -> str:
    """A difference between two scores, in percentage points."""
    return number(None if change is None else 100 * change, "+z.1f")


def points_span(gap: Difference) -> str:
    return "N/A" if gap.low is None else f"{points(gap.low)} to {points(gap.high)}"


def difference(gap: Difference) -> str:
    if gap.difference is None:
        return "N/A"
    doubt = f"95% interval {points_span(gap)}, p = {number(gap.p, '.3g')}"
    doubt += f", {counted(gap.clusters, 'cluster')}"
    return f"{points(gap.difference)} points ({doubt})"
