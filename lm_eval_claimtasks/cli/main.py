"""The `claimtasks` command and its subcommands."""

import gc
import sys

import typer

from lm_eval_claimtasks.cli.analysis_commands import audit, cost, score, submit
from lm_eval_claimtasks.cli.compare_command import compare
from lm_eval_claimtasks.cli.data_commands import check, generate, graphs, tables
from lm_eval_claimtasks.cli.leaderboard_command import leaderboard
from lm_eval_claimtasks.cli.report_command import report
from lm_eval_claimtasks.core.errors import ClaimTasksError

app = typer.Typer(
    help="Prepare data for the claim-verification tasks, and study finished runs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    check,
    generate,
    tables,
    graphs,
    score,
    submit,
    compare,
    leaderboard,
    cost,
    audit,
    report,
):
    app.command()(command)


def main() -> None:
    gc.set_threshold(100_000)  # Runs are many small objects, which collecting only scans again.
    try:
        app()
    except (ClaimTasksError, OSError) as error:
        sys.exit(f"Error: {error}")
