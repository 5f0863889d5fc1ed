"""The commands that check, export and prepare data. Each imports its code only when it is run."""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from lm_eval_claimtasks.cli.arguments import (
    DataFolder,
    IncludePath,
    Metadata,
    Output,
    Tasks,
    options_from,
    split_names,
)
from lm_eval_claimtasks.cli.terminal import escaped

_Shots = Annotated[
    int | None, Option("--num_fewshot", "--num-fewshot", min=0, help="As for lm_eval.")
]
_SystemInstruction = Annotated[
    str | None, Option("--system_instruction", "--system-instruction", help="As for lm_eval.")
]


def check(
    tasks: Tasks = None,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
    num_fewshot: _Shots = None,
) -> None:
    """Download what is public, build each task's prompts, and say whether it can run."""
    options = options_from(data, metadata)
    from lm_eval_claimtasks.cli import checking
    from lm_eval_claimtasks.harness.commands.dry_run import PromptFlags

    names = list(dict.fromkeys(split_names(tasks)))
    flags = PromptFlags(num_fewshot=num_fewshot)
    raise typer.Exit(checking.check(names, options, include_path, flags))


def export(
    task: Annotated[str, Argument(help="One task.")],
    output: Output,
    limit: Annotated[
        float | None, Option(help="The sample that lm_eval takes with this --limit.")
    ] = None,
    with_labels: Annotated[
        bool,
        Option("--with-labels", help="Add each answer as the assistant's turn, for training."),
    ] = False,
    data: DataFolder = None,
    metadata: Metadata = "{}",
    include_path: IncludePath = None,
    num_fewshot: _Shots = None,
    system_instruction: _SystemInstruction = None,
) -> None:
    """Write the prompts that a run would send, as JSON Lines of id, messages and images."""
    if limit is not None and not 0 < limit < math.inf:
        raise typer.BadParameter("give a number of claims above 0.", param_hint="--limit")
    options = options_from(data, metadata)
    from lm_eval_claimtasks.harness.commands import exporting
    from lm_eval_claimtasks.harness.commands.dry_run import PromptFlags

    flags = PromptFlags(limit, num_fewshot, system_instruction)
    built = exporting.export(task, output, options, include_path, flags, with_labels)
    notes = f" ({'; '.join(built.asked.notes)})" if built.asked.notes else ""
    print(escaped(f"Wrote {len(built.instances):,} prompts of {task}{notes} to {output}."))
    for remark in built.loaded.split.remarks:
        print(escaped(remark))
    if not with_labels:
        print("Give a model only the messages and pixels: ids and file names can reveal labels.")


def generate(
    folder: Path,
    charts: Annotated[int | None, Option(help="How many test charts.")] = None,
    seed: int = 0,
) -> None:
    """Write a generated data folder to try the tasks on without the real files."""
    from lm_eval_claimtasks.cli import preparing

    raise typer.Exit(preparing.generate(folder, charts, seed))


def tables(
    data: DataFolder = None,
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
    data: DataFolder = None,
) -> None:
    """Build reference graphs with any harness model."""
    from lm_eval_claimtasks.cli import preparing

    options = options_from(data)
    raise typer.Exit(preparing.graphs(options, model, model_args, gen_kwargs, batch_size, device))
