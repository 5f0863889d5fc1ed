"""`claimtasks report`."""

from lm_eval_claimtasks.cli.arguments import (
    DataFolder,
    Filter,
    IncludePath,
    Metadata,
    OnlyTasks,
    Output,
    Runs,
    options_from,
    runs_from,
)


def report(
    runs: Runs,
    output: Output,
    task: OnlyTasks = None,
    filter_name: Filter = None,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Write one offline HTML page about the runs."""
    from lm_eval_claimtasks.analysis.report.page import write_report

    options = options_from(data, metadata)
    found = runs_from(runs, options, task, filter_name, include_path)
    print(*write_report(found, options, output), f"Wrote {output}.", sep="\n")
