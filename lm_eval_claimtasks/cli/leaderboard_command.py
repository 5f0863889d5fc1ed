"""`claimtasks leaderboard`."""

from dataclasses import asdict
from typing import Annotated, Literal

from typer import Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    Data,
    Filter,
    IncludePath,
    Metadata,
    OnlyTasks,
    Runs,
    options_from,
    runs_from,
    split_names,
)
from lm_eval_claimtasks.cli.printing import print_json, print_output

Format = Literal["table", "markdown", "csv", "json", "latex"]


def leaderboard(
    runs: Runs,
    form: Annotated[Format, Option("--format")] = "table",
    metric: Annotated[
        list[str] | None, Option(help="The task's primary one by default. The first one ranks.")
    ] = None,
    by: Annotated[list[str] | None, Option(help="A facet, for a score on each slice.")] = None,
    wide: Annotated[bool, Option("--wide", help="One table of models by tasks.")] = False,
    published: Literal["baselines", "all", "none"] = "baselines",
    task: OnlyTasks = None,
    filter_name: Filter = None,
    as_json: AsJson = False,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Rank runs beside the published ones, and make a paper's tables."""
    from lm_eval_claimtasks.analysis.leaderboard import leaderboards
    from lm_eval_claimtasks.analysis.rendering.layouts import (
        Wide,
        board_table,
        boards_csv,
        boards_remarks,
    )

    options = options_from(data, metadata)
    found = runs_from(runs, options, task, filter_name, include_path)
    facets = [name.strip() for text in by or () for name in text.split(",")]
    boards = leaderboards(found, options, split_names(metric), published, facets)
    form = "json" if as_json else form
    remarks = boards_remarks(boards)
    if form == "json":
        print_json(Wide(boards).as_json() if wide else [asdict(b) for b in boards], remarks)
    elif form == "csv":
        print_output(Wide(boards).csv() if wide else boards_csv(boards), remarks)
    else:
        latex = form == "latex"
        shown = [Wide(boards).table()] if wide else [board_table(b, latex) for b in boards]
        if form == "table":
            for table in shown:
                table.show()
        else:
            texts = (table.latex() if latex else table.markdown() for table in shown)
            print_output("\n\n".join(texts), remarks if latex else ())
