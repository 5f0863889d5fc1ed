"""What `compare` shows."""

from typing import TYPE_CHECKING

from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.rendering.wording import number, percent, points, points_span
from lm_eval_claimtasks.scoring.statistics.bootstrap import defined

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.compare import Comparison


def comparison_table(comparison: "Comparison") -> Table:
    runs = comparison.first, comparison.second
    rows = []
    for metric, gap in comparison.differences.items():
        values = [percent(defined(run.tally.statistic(metric).value)) for run in runs]
        rows.append([metric, *values, points(gap.difference), points_span(gap), number(gap.p)])
    about = "; ".join(comparison.shared_marks) or f"{len(runs[0].records):,} claims"
    header = ["Metric", *comparison.names, "Difference (points)", "95% interval", "p"]
    remarks = [comparison.verdict, *comparison.remarks]
    return Table(f"{comparison.title} ({about})", header, rows, remarks)
