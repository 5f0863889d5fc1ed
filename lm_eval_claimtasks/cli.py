"""The `claimtasks` command. Each subcommand imports what it needs, so that `--help` is instant."""

import gc
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from lm_eval_claimtasks.errors import ClaimTasksError

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.runs import Run
    from lm_eval_claimtasks.options import Options

app = typer.Typer(
    help="Prepare data for the claim-verification tasks, and study finished runs.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_LOGGED = "An lm_eval --output_path folder or results file, made with --log_samples."
_RUN = f"{_LOGGED} Or a submission or a prediction CSV."
_EITHER = "Once for both runs, or once for each."
Format = Literal["table", "markdown", "csv", "json", "latex"]
Data = Annotated[Path | None, Option(help="The data folder; else CLAIMTASKS_DATA, else the cache.")]
Metadata = Annotated[str, Option(help="claimtasks_* options as a JSON object, as for lm_eval.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, help="The file to write.")]
Tasks = Annotated[list[str] | None, Argument(help="Tasks, tags or groups; all by default.")]
IncludePath = Annotated[
    Path | None, Option("--include_path", "--include-path", help="A folder of your own task YAMLs.")
]
OnlyTasks = Annotated[list[str] | None, Option(help="Only these tasks; or a submission's task.")]
Filter = Annotated[
    str | None, Option("--filter", help="Which of a task's filters to use; else its first.")
]
LoggedRun = Annotated[Path, Argument(help=_LOGGED)]
OneRun = Annotated[Path, Argument(help=_RUN)]
Runs = Annotated[list[Path], Argument(help=_RUN)]


def _options(data: Path | None, metadata: str = "{}") -> "Options":
    from lm_eval_claimtasks.files.disk import parse_json
    from lm_eval_claimtasks.options import Options

    if not isinstance(given := parse_json(metadata, "--metadata"), dict):
        raise ClaimTasksError("--metadata must be a JSON object.")
    return Options.from_metadata(given | ({"claimtasks_data": data} if data else {}))


def _price(given: str) -> float:
    if not 0 <= (price := float(given)) < math.inf:
        raise typer.BadParameter("give a number of 0 or more")
    return price


def _names(given: list[str] | None) -> list[str]:
    return [name for text in given or () for name in text.replace(",", " ").split()]


def _read_runs(
    paths: list[Path],
    options: "Options",
    tasks: list[str] | None,
    filter_name: str | None,
    include_path: Path | None,
) -> list["Run"]:
    from lm_eval_claimtasks.analysis.sources import Selection, read_runs, require_filter

    runs = read_runs(paths, Selection(options, _names(tasks), filter_name, include_path))
    require_filter(runs, filter_name)
    return runs


def _print(output: str, remarks: Sequence[str]) -> None:
    """For output that a program reads, so the remarks go apart."""
    print(output.removesuffix("\n"))
    for remark in remarks:
        print(remark, file=sys.stderr)


def _print_json(value: object, remarks: Sequence[str] = ()) -> None:
    _print(json.dumps(value, indent=2), remarks)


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
    filter_name: Filter = None,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Score saved predictions or replies, with no model."""
    from lm_eval_claimtasks.analysis import display
    from lm_eval_claimtasks.analysis.score import score_file
    from lm_eval_claimtasks.benchmarks.catalog import find_task

    scored = score_file(find_task(task, include_path), file, _options(data, metadata), filter_name)
    if as_json:
        _print_json(scored.as_json(), scored.remarks)
    else:
        display.scores_table(task, scored).show()


@app.command()
def submit(
    run: LoggedRun, task: Annotated[str, Option()], output: Output, filter_name: Filter = None
) -> None:
    """Write a shared task's submission file."""
    from lm_eval_claimtasks.analysis.sources import Selection, read_one, require_filter
    from lm_eval_claimtasks.analysis.submissions import write_submission

    found = read_one(run, Selection(tasks=[task], filter=filter_name))[task]
    require_filter([found], filter_name)
    print(*write_submission(found, output), sep="\n")


@app.command()
def compare(
    first: OneRun,
    second: OneRun,
    task: Annotated[list[str] | None, Option(help=_EITHER)] = None,
    filters: Annotated[list[str] | None, Option("--filter", help=_EITHER)] = None,
    as_json: AsJson = False,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Paired differences, second minus first, with 95% intervals and p-values."""
    from lm_eval_claimtasks.analysis import compare, display
    from lm_eval_claimtasks.analysis.sources import Selection

    selection = Selection(_options(data, metadata), _names(task), None, include_path)
    found = compare.compare(first, second, selection, filters or ())
    if as_json:
        gaps = {c.title: {m: asdict(gap) for m, gap in c.differences.items()} for c in found}
        said = {c.title: [*c.shared_marks, c.signature_note, *c.remarks] for c in found}
        _print_json(gaps, [f"{title}: {text}" for title in said for text in said[title] if text])
    else:
        for comparison in found:
            display.comparison_table(comparison).show()


@app.command()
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
    from lm_eval_claimtasks.analysis.layouts import Wide, board_table, boards_csv, boards_remarks
    from lm_eval_claimtasks.analysis.leaderboard import leaderboards

    options = _options(data, metadata)
    found = _read_runs(runs, options, task, filter_name, include_path)
    facets = [name.strip() for text in by or () for name in text.split(",")]
    boards = leaderboards(found, options, _names(metric), published, facets)
    form = "json" if as_json else form
    remarks = boards_remarks(boards)
    if form == "json":
        _print_json(Wide(boards).as_json() if wide else [asdict(b) for b in boards], remarks)
    elif form == "csv":
        _print(Wide(boards).csv() if wide else boards_csv(boards), remarks)
    else:
        latex = form == "latex"
        shown = [Wide(boards).table()] if wide else [board_table(b, latex) for b in boards]
        if form == "table":
            for table in shown:
                table.show()
        else:
            texts = (table.latex() if latex else table.markdown() for table in shown)
            _print("\n\n".join(texts), remarks if latex else ())


@app.command()
def cost(
    run: LoggedRun,
    input_price: Annotated[float, Option(parser=_price, help="For a million prompt tokens.")],
    output_price: Annotated[float, Option(parser=_price, help="For a million completion tokens.")],
    task: OnlyTasks = None,
    as_json: AsJson = False,
) -> None:
    """What a pilot's tokens cost, and what the whole split will."""
    from lm_eval_claimtasks.analysis import cost, display
    from lm_eval_claimtasks.analysis.sources import Selection, read_one

    prices = cost.Prices(input_price, output_price)
    costs = [
        cost.cost(each, prices) for each in read_one(run, Selection(tasks=_names(task))).values()
    ]
    if as_json:
        _print_json({c.run.spec.name: c.as_json() for c in costs}, display.cost_remarks(costs))
    else:
        display.cost_table(costs).show()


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
def report(
    runs: Runs,
    output: Output,
    task: OnlyTasks = None,
    filter_name: Filter = None,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Write one offline HTML page about the runs."""
    from lm_eval_claimtasks.analysis.report.page import write_report

    options = _options(data, metadata)
    found = _read_runs(runs, options, task, filter_name, include_path)
    print(*write_report(found, options, output), f"Wrote {output}.", sep="\n")


def main() -> None:
    gc.set_threshold(100_000)  # Runs are many small objects, which collecting only scans again.
    try:
        app()
    except (ClaimTasksError, OSError) as error:
        sys.exit(f"Error: {error}")
