"""What `score`, `cost` and `audit` show."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.rendering.wording import number, span

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.audit import Audit
    from lm_eval_claimtasks.analysis.cost import Cost
    from lm_eval_claimtasks.analysis.score import Scored


def scores_table(scored: "Scored") -> Table:
    run = scored.run
    rows = [
        [
            metric,
            number(found.value),
            number(scored.standard_errors[metric]),
            span(found.low, found.high),
            f"{found.clusters:,}",
        ]
        for metric, found in scored.estimates.items()
    ]
    about = "; ".join(scored.notes) or f"{len(run.records):,} claims"
    header = ["Metric", "Value", "Stderr", "95% interval", "Clusters"]
    return Table(f"{run.spec.name} ({about})", header, rows, run.all_remarks)


def cost_table(costs: Sequence["Cost"]) -> Table:
    header = ["Task", "Claims", "Input tokens", "Output tokens", "Spent", "Whole split"]
    rows = [
        [
            each.run.spec.name,
            f"{len(each.run.records):,} of {max(each.run.size, len(each.run.records)):,}",
            number(each.usage.prompt_tokens if each.usage else None, ","),
            number(each.usage.completion_tokens if each.usage else None, ","),
            *map(_money, (each.spent, each.whole_split)),
            "N/A" if each.low is None else f"{_money(each.low)} to {_money(each.high)}",
        ]
        for each in costs
    ]
    title = f"Cost of {costs[0].run.name}, in the currency of your prices"
    return Table(title, [*header, "95% interval"], rows, cost_remarks(costs))


def cost_remarks(costs: Sequence["Cost"]) -> list[str]:
    return [f"{each.run.spec.name}: {remark}" for each in costs for remark in each.remarks]


def audit_table(audits: Mapping[str, "Audit"]) -> Table:
    header = ["Benchmark", "Trained on", "Tested on", "Blind acc", "Stderr", "Macro-F1", "Majority"]
    rows = [
        [f"{name} ({a.data})", f"{a.trained_on:,}", f"{a.tested_on:,}"]
        + [number(v) for v in (a.blind_acc, a.blind_acc_stderr, a.blind_macro_f1, a.majority_acc)]
        for name, a in audits.items()
    ]
    cues = [
        f"Strongest cues for {label} in {name}: {', '.join(map(repr, words)) or 'none'}"
        for name, audit in audits.items()
        for label, words in audit.cues.items()
    ]
    return Table(
        "A classifier that reads the claim and never the evidence", header, rows, ["", *cues]
    )


def _money(amount: float | None) -> str:
    """A pilot may cost a fraction of a cent."""
    return number(amount, "#.3g" if amount and amount < 1 else ",.2f")
