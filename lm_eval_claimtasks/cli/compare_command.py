"""`claimtasks compare`."""

from typing import Annotated

from typer import Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    DataFolder,
    IncludePath,
    Metadata,
    OneRun,
    options_from,
    split_names,
)
from lm_eval_claimtasks.cli.printing import print_json

_TASK = "The task to compare. Give it twice for a different one in each run."
_FILTER = "The filter to use. Give it twice for a different one in each run."
_METRIC = "Only these metrics. The verdict is on the first."


def compare(
    first: OneRun,
    second: OneRun,
    task: Annotated[list[str] | None, Option(help=_TASK)] = None,
    filters: Annotated[list[str] | None, Option("--filter", help=_FILTER)] = None,
    metric: Annotated[list[str] | None, Option(help=_METRIC)] = None,
    as_json: AsJson = False,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Paired differences, second minus first, with 95% intervals and p-values."""
    from lm_eval_claimtasks.analysis import compare
    from lm_eval_claimtasks.analysis.reading.sources import Selection
    from lm_eval_claimtasks.analysis.rendering.comparison import comparison_table

    selection = Selection(options_from(data, metadata), split_names(task), None, include_path)
    found = compare.compare(first, second, selection, filters or (), split_names(metric))
    if as_json:
        remarks = [
            f"{each.title}: {text}"
            for each in found
            for text in (*each.shared_marks, *each.remarks, each.verdict)
        ]
        print_json({each.title: each.as_json() for each in found}, remarks)
    else:
        for comparison in found:
            comparison_table(comparison).show()
