"""`claimtasks leaderboard`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from lm_eval_claimtasks.cli.arguments import (
    AsJson,
    DataFolder,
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

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.leaderboard import Board

Format = Literal["table", "markdown", "csv", "json", "latex"]
_METRIC = (
    "One or several; the first one ranks. The default is the task's primary metric. "
    "precision, recall and f1 stand for those of each label."
)


def leaderboard(
    runs: Runs,
    form: Annotated[Format, Option("--format")] = "table",
    metric: Annotated[list[str] | None, Option(help=_METRIC)] = None,
    by: Annotated[list[str] | None, Option(help="A facet or gold, to score each slice.")] = None,
    per_label: Annotated[
        bool, Option("--per-label", help="Add each label's precision, recall and F1.")
    ] = False,
    wide: Annotated[bool, Option("--wide", help="One table of models by tasks.")] = False,
    published: Annotated[
        Literal["baselines", "all", "none"], Option(help="Published rows beside official runs.")
    ] = "baselines",
    task: OnlyTasks = None,
    filter_name: Filter = None,
    as_json: AsJson = False,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Rank runs beside the published ones, and make a paper's tables."""
    from lm_eval_claimtasks.analysis.leaderboard import BoardChoices, leaderboards

    options = options_from(data, metadata)
    found = runs_from(runs, options, task, filter_name, include_path)
    facets = [name.strip() for text in by or () for name in text.split(",")]
    choices = BoardChoices(split_names(metric), facets, per_label, published)
    _print_boards(leaderboards(found, options, choices), "json" if as_json else form, wide)


def _print_boards(boards: Sequence["Board"], form: Format, wide: bool) -> None:
    from lm_eval_claimtasks.analysis.rendering import layouts
    from lm_eval_claimtasks.analysis.rendering.wide_table import WideTable

    remarks = layouts.boards_remarks(boards)
    if form == "json":
        print_json(WideTable(boards).as_json() if wide else [asdict(b) for b in boards], remarks)
        return
    if form == "csv":
        print_output(WideTable(boards).csv() if wide else layouts.boards_csv(boards), remarks)
        return
    if wide:
        tables = [WideTable(boards).table()]
    else:
        tables = [layouts.board_table(board, for_paper=form == "latex") for board in boards]
    if form == "latex":
        print_output("\n\n".join(table.latex() for table in tables), remarks)
    elif form == "markdown":
        print("\n\n".join(table.markdown() for table in tables))
    else:
        for table in tables:
            layouts.for_terminal(table).show()
