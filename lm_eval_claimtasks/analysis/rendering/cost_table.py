"""What `claimtasks cost` shows."""

from collections.abc import Sequence

from lm_eval_claimtasks.analysis.cost import Cost
from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.rendering.wording import number


def cost_table(costs: Sequence[Cost]) -> Table:
    cells = [_cells(each) for each in costs]
    usages = [each.usage for each in costs if each.usage]
    header = list(cells[0])
    if not any(usage.cached_tokens or usage.cache_write_tokens for usage in usages):
        header = [name for name in header if name not in ("Cached", "Written")]
    rows = [[row[name] for name in header] for row in cells]
    title = f"Cost of {costs[0].run.name}, in the currency of your prices"
    return Table(title, header, rows, cost_remarks(costs))


def cost_remarks(costs: Sequence[Cost]) -> list[str]:
    return [f"{each.run.spec.name}: {remark}" for each in costs for remark in each.remarks]


def _cells(cost: Cost) -> dict[str, str]:
    claims, usage = len(cost.run.records), cost.usage
    return {
        "Task": cost.run.spec.name,
        "Claims": f"{claims:,} of {max(cost.run.size, claims):,}",
        "Input tokens": number(usage.prompt_tokens if usage else None, ","),
        "Cached": number(usage.cached_tokens if usage else None, ","),
        "Written": number(usage.cache_write_tokens if usage else None, ","),
        "Output tokens": number(usage.completion_tokens if usage else None, ","),
        "Spent": _money(cost.spent),
        "Whole split": _money(cost.whole_split),
        "95% interval": "N/A" if cost.low is None else f"{_money(cost.low)} to {_money(cost.high)}",
    }


def _money(amount: float | None) -> str:
    """A pilot may cost a fraction of a cent."""
    return number(amount, "#.3g" if amount and amount < 1 else ",.2f")
