"""The `claimtasks` command and its subcommands."""

import gc
import logging
import sys

import typer

from lm_eval_claimtasks.cli.analysis_commands import audit, score, submit
from lm_eval_claimtasks.cli.compare_command import compare
from lm_eval_claimtasks.cli.cost_command import cost
from lm_eval_claimtasks.cli.data_commands import check, export, generate, graphs, tables
from lm_eval_claimtasks.cli.leaderboard_command import leaderboard
from lm_eval_claimtasks.cli.report_command import report
from lm_eval_claimtasks.cli.terminal import escaped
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
    export,
    score,
    submit,
    compare,
    leaderboard,
    cost,
    audit,
    report,
):
    app.command()(command)


class _EscapingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return escaped(super().format(record))


def main() -> None:
    # A run's records are many small objects that stay alive, so collecting often is wasted work.
    gc.set_threshold(100_000)
    warnings = logging.StreamHandler()
    warnings.setLevel(logging.WARNING)
    warnings.setFormatter(_EscapingFormatter())
    harness_log = logging.getLogger("lm_eval")  # The pack's own logger is under it.
    harness_log.addHandler(warnings)
    try:
        app()
    except (ClaimTasksError, OSError) as error:
        sys.exit(escaped(f"Error: {error}"))
    finally:
        harness_log.removeHandler(warnings)
