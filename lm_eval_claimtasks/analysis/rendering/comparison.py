"""What `compare` shows."""

from typing import TYPE_CHECKING

from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.rendering.wording import (
    counted,
    number,
    percent,
    points,
    points_span,
)

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.compare import Comparison


def comparison_table(comparison: "Comparison") -> Table:
    runs = comparison.first, comparison.second
    rows = []
    for metric, gap in comparison.differences.items():
        values = [percent(run.tally.statistic(metric).value) for run in runs]
        test = [points(gap.difference), points_span(gap), number(gap.p), f"{gap.clusters:,}"]
        rows.append([metric, *values, *test])
    about = comparison.shared_marks
    if not comparison.is_on_all_claims:
        about = [*about, f"{counted(comparison.claims, 'claim')} in common"]
    title = f"{comparison.title} ({'; '.join(about) or counted(comparison.claims, 'claim')})"
    header = ["Metric", *comparison.names, "Difference (points)", "95% interval", "p", "Clusters"]
    return Table(title, header, rows, [*comparison.remarks, comparison.verdict])
