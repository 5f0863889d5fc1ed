"""The commands that prepare data."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from lm_eval_claimtasks.cli.arguments import Data, IncludePath, Metadata, Tasks, options_from


def check(
    tasks: Tasks = None,
    data: Data = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
) -> None:
    """Download what is public, and say what each task has and lacks."""
    from lm_eval_claimtasks.cli import preparing

    raise typer.Exit(preparing.check(tasks or [], options_from(data, metadata), include_path))


def generate(
    folder: Path,
    charts: Annotated[int | None, Option(help="How many test charts.")] = None,
    seed: int = 0,
) -> None:
    """Write a generated data folder to try the tasks on without the real files."""
    from lm_eval_claimtasks.cli import preparing

    raise typer.Exit(preparing.generate(folder, charts, seed))


def tables(
    data: Data = None,
    model: Annotated[str, Option(help="A Pix2Struct model or its folder.")] = "google/deplot",
    batch_size: Annotated[int | None, Option(min=1)] = None,
    max_tokens: Annotated[int, Option(min=1, help="The longest table.")] = 512,
) -> None:
    """Make tables.csv from the charts with DePlot."""
    from lm_eval_claimtasks.cli import preparing

    raise typer.Exit(preparing.tables(options_from(data), model, batch_size, max_tokens))


def graphs(
    model: Annotated[str, Option(help="A harness backend, such as hf.")],
    model_args: Annotated[str, Option("--model_args", "--model-args")] = "",
    gen_kwargs: Annotated[str, Option("--gen_kwargs", "--gen-kwargs")] = "",
    batch_size: Annotated[int, Option("--batch_size", "--batch-size", min=1)] = 1,
    device: str | None = None,
    data: Data = None,
) -> None:
    """Build reference graphs with any harness model."""
    from lm_eval_claimtasks.cli import preparing

    options = options_from(data)
    raise typer.Exit(preparing.graphs(options, model, model_args, gen_kwargs, batch_size, device))
