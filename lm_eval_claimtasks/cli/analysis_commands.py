"""The commands that score and rank finished runs."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    Data,
    Filter,
    IncludePath,
    LoggedRun,
    Metadata,
    OnlyTasks,
    Output,
    Runs,
    Tasks,
    options_from,
    runs_from,
    split_names,
)
from lm_eval_claimtasks.cli.printing import print_json, print_output

Format = Literal["table", "markdown", "csv", "json", "latex"]


def _price(given: str) -> float:
    if not 0 <= (price := float(given)) < math.inf:
        raise typer.BadParameter("give a number of 0 or more")
    return price


def score(
    task: str,
    file: Annotated[Path, Argument(help="A samples file, a submission or a prediction CSV.")],
    as_json: AsJson = False,
    filter_name: Filter = None,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Score saved predictions or replies, with no model."""
    from lm_eval_claimtasks.analysis.rendering import display
    from lm_eval_claimtasks.analysis.score import score_file
    from lm_eval_claimtasks.tasks.catalog import find_task

    scored = score_file(
        find_task(task, include_path), file, options_from(data, metadata), filter_name
    )
    if as_json:
        print_json(scored.as_json(), scored.remarks)
    else:
        display.scores_table(task, scored).show()


def submit(
    run: LoggedRun, task: Annotated[str, Option()], output: Output, filter_name: Filter = None
) -> None:
    """Write a shared task's submission file."""
    from lm_eval_claimtasks.analysis.reading.sources import Selection, read_one, require_filter
    from lm_eval_claimtasks.analysis.reading.submissions import write_submission

    found = read_one(run, Selection(tasks=[task], filter=filter_name))[task]
    require_filter([found], filter_name)
    print(*write_submission(found, output), sep="\n")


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


def cost(
    run: LoggedRun,
    input_price: Annotated[float, Option(parser=_price, help="For a million prompt tokens.")],
    output_price: Annotated[float, Option(parser=_price, help="For a million completion tokens.")],
    task: OnlyTasks = None,
    as_json: AsJson = False,
) -> None:
    """What a pilot's tokens cost, and what the whole split will."""
    from lm_eval_claimtasks.analysis import cost
    from lm_eval_claimtasks.analysis.reading.sources import Selection, read_one
    from lm_eval_claimtasks.analysis.rendering import display

    prices = cost.Prices(input_price, output_price)
    costs = [
        cost.cost(each, prices)
        for each in read_one(run, Selection(tasks=split_names(task))).values()
    ]
    if as_json:
        print_json({c.run.spec.name: c.as_json() for c in costs}, display.cost_remarks(costs))
    else:
        display.cost_table(costs).show()


def audit(
    tasks: Tasks = None,
    as_json: AsJson = False,
    data: Data = None,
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
