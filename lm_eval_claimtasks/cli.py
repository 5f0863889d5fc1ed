"""The `claimtasks` command. Each subcommand imports what it needs, so that `--help` is instant."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from lm_eval_claimtasks.errors import ClaimTasksError

if TYPE_CHECKING:
    from lm_eval_claimtasks.options import Options

app = typer.Typer(
    help="Prepare data for the claim-verification tasks, and study finished runs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_RUN = "An lm_eval --output_path folder or results file, made with --log_samples."
Data = Annotated[Path | None, Option(help="The data folder; else CLAIMTASKS_DATA, else the cache.")]
Metadata = Annotated[str, Option(help="claimtasks_* options as a JSON object, as for lm_eval.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, help="The file to write.")]
Tasks = Annotated[list[str] | None, Argument(help="Tasks, tags or groups; all by default.")]
IncludePath = Annotated[
    Path | None, Option("--include_path", "--include-path", help="A folder of your own task YAMLs.")
]
OneRun = Annotated[Path, Argument(help=_RUN)]
Runs = Annotated[list[Path], Argument(help=_RUN)]


def _options(data: Path | None, metadata: str = "{}") -> "Options":
    from lm_eval_claimtasks.files.disk import parse_json
    from lm_eval_claimtasks.options import Options

    if not isinstance(given := parse_json(metadata, "--metadata"), dict):
        raise ClaimTasksError("--metadata must be a JSON object.")
    return Options.from_metadata(given | ({"claimtasks_data": data} if data else {}))


def _print_json(value: object, remarks: list[str] | None = None) -> None:
    print(json.dumps(value, indent=2))
    for remark in remarks or ():
        print(remark, file=sys.stderr)


@app.command()
def check(
    tasks: Tasks = None,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Download what is public, and say what each task has and lacks."""
    from lm_eval_claimtasks import commands

    raise typer.Exit(commands.check(tasks or [], _options(data, metadata), include_path))


@app.command()
def generate(
    folder: Path,
    charts: Annotated[int | None, Option(help="How many test charts.")] = None,
    seed: int = 0,
) -> None:
    """Write a generated data folder to try the tasks on without the real files."""
    from lm_eval_claimtasks import commands

    raise typer.Exit(commands.generate(folder, charts, seed))


@app.command()
def tables(
    data: Data = None,
    model: Annotated[str, Option(help="A Pix2Struct model or its folder.")] = "google/deplot",
    batch_size: Annotated[int | None, Option(min=1)] = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest table.")] = 512,
) -> None:
    """Make tables.csv from the charts with DePlot."""
    from lm_eval_claimtasks import commands

    raise typer.Exit(commands.tables(_options(data), model, batch_size, max_tokens))


@app.command()
def graphs(
    model: Annotated[str, Option(help="A harness backend, such as hf.")],
    model_args: Annotated[str, Option("--model_args", "--model-args")] = "",
    gen_kwargs: Annotated[str, Option("--gen_kwargs", "--gen-kwargs")] = "",
    batch_size: Annotated[int, Option("--batch_size", "--batch-size", min=1)] = 1,
    device: str | None = None,
    data: Data = None,
) -> None:
    """Build reference graphs with any harness model."""
    from lm_eval_claimtasks import commands

    options = _options(data)
    raise typer.Exit(commands.graphs(options, model, model_args, gen_kwargs, batch_size, device))


@app.command()
def score(
    task: str,
    file: Annotated[Path, Argument(help="A samples file, a submission or a prediction CSV.")],
    as_json: AsJson = False,
    data: Data = None,
    metadata: Metadata = "{}",
) -> None:
    """Score saved predictions or replies, with no model."""
    from lm_eval_claimtasks.analysis import display, predictions
    from lm_eval_claimtasks.benchmarks.catalog import find_task

    options = _options(data, metadata)
    scored = predictions.score_file(find_task(task).with_options(options), file, options)
    if as_json:
        _print_json(scored.as_json(), scored.remarks)
    else:
        display.scores_table(task, scored).show()


@app.command()
def submit(run: OneRun, task: Annotated[str, Option()], output: Output) -> None:
    """Write the SciClaimEval shared task's submission file."""
    from lm_eval_claimtasks.analysis import predictions, runs

    print(*predictions.write_submission(runs.read_one(run, task)[task], output), sep="\n")


@app.command()
def compare(
    first: OneRun,
    second: OneRun,
    task: Annotated[list[str] | None, Option(help="Once for both runs, or once for each.")] = None,
    as_json: AsJson = False,
) -> None:
    """Paired differences, second minus first, with 95% intervals and p-values."""
    from lm_eval_claimtasks.analysis import compare, display

    found = compare.compare(first, second, task or ())
    if as_json:
        gaps = {c.title: {m: asdict(gap) for m, gap in c.differences.items()} for c in found}
        _print_json(gaps, [f"{c.title}: {remark}" for c in found for remark in c.remarks])
    else:
        for comparison in found:
            display.comparison_table(comparison).show()


@app.command()
def leaderboard(
    runs: Runs,
    form: Annotated[Literal["table", "markdown", "csv", "json"], Option("--format")] = "table",
    metric: Annotated[str | None, Option(help="By default, the task's primary one.")] = None,
    published: Literal["baselines", "all", "none"] = "baselines",
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Rank runs, beside the published ones."""
    from lm_eval_claimtasks.analysis import display
    from lm_eval_claimtasks.analysis.leaderboard import leaderboards
    from lm_eval_claimtasks.analysis.runs import read_runs

    boards = leaderboards(read_runs(runs), _options(data), metric, published)
    if as_json or form == "json":
        _print_json([asdict(board) for board in boards])
    elif form == "csv":
        print(display.boards_csv(boards), end="")
    elif form == "markdown":
        print(*(display.board_table(board).markdown() for board in boards), sep="\n\n")
    else:
        for board in boards:
            display.board_table(board).show()


@app.command()
def audit(
    tasks: Tasks = None,
    as_json: AsJson = False,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Measure what can be scored without the evidence."""
    from lm_eval_claimtasks.analysis import audit, display

    found = audit.audits(_options(data, metadata), tasks or (), include_path)
    if as_json:
        _print_json({name: asdict(each) for name, each in found.items()})
    else:
        display.audit_table(found).show()


@app.command()
def report(runs: Runs, output: Output, data: Data = None) -> None:
    """Write one offline HTML page about the runs."""
    from lm_eval_claimtasks.analysis.report.page import write_report
    from lm_eval_claimtasks.analysis.runs import read_runs

    print(*write_report(read_runs(runs), _options(data), output), f"Wrote {output}.", sep="\n")


def main() -> None:
    try:
        app()
    except (ClaimTasksError, OSError) as error:
        sys.exit(f"Error: {error}")
