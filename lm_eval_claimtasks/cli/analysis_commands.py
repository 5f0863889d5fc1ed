"""The commands that score a file, write a submission and audit a benchmark."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    DataFolder,
    Filter,
    IncludePath,
    LoggedRun,
    Metadata,
    Metrics,
    Output,
    Tasks,
    options_from,
    split_names,
)
from lm_eval_claimtasks.cli.printing import print_json


def score(
    task: str,
    file: Annotated[Path, Argument(help="A predictions file, a samples file, or a run's results.")],
    metric: Metrics = None,
    as_json: AsJson = False,
    filter_name: Filter = None,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Score saved predictions or replies, with no model."""
    from lm_eval_claimtasks.analysis.reading.sources import Selection
    from lm_eval_claimtasks.analysis.rendering.display import scores_table
    from lm_eval_claimtasks.analysis.score import score_file

    selection = Selection(options_from(data, metadata), [task], filter_name, include_path)
    scored = score_file(file, selection, split_names(metric))
    if as_json:
        print_json(scored.as_json(), scored.remarks)
    else:
        scores_table(scored).show()


def submit(
    run: LoggedRun, task: Annotated[str, Option()], output: Output, filter_name: Filter = None
) -> None:
    """Write a shared task's submission file."""
    from lm_eval_claimtasks.analysis.reading.sources import Selection, read_one, require_filter
    from lm_eval_claimtasks.analysis.submit import write_submission

    found = read_one(run, Selection(tasks=[task], filter=filter_name))[task]
    require_filter([found], filter_name)
    print(*write_submission(found, output), sep="\n")


def audit(
    tasks: Tasks = None,
    as_json: AsJson = False,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Measure what can be scored without the evidence."""
    from lm_eval_claimtasks.analysis import audit
    from lm_eval_claimtasks.analysis.rendering import display

    found = audit.audits(options_from(data, metadata), tasks or (), include_path)
    if as_json:
        print_json({name: asdict(each) for name, each in found.items()})
    else:
        display.audit_table(found).show()
