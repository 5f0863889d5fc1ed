"""The arguments that several commands share, and how they are read."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lm_eval_claimtasks.core.errors import ClaimTasksError

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.reading.runs import Run
    from lm_eval_claimtasks.core.options import Options


_LOGGED = "An lm_eval --output_path folder or results file, with its samples."
_RUN = f"{_LOGGED} Or a predictions file."
DataFolder = Annotated[
    Path | None, Option(help="The data folder. Default: CLAIMTASKS_DATA, or the cache.")
]
Metadata = Annotated[str, Option(help="claimtasks_* options as a JSON object, as for lm_eval.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Output = Annotated[Path, Option("--output", "-o", dir_okay=False, help="The file to write.")]
Tasks = Annotated[list[str] | None, Argument(help="Tasks, tags or groups; all by default.")]
IncludePath = Annotated[
    Path | None, Option("--include_path", "--include-path", help="A folder of your own task YAMLs.")
]
OnlyTasks = Annotated[
    list[str] | None, Option(help="Only these tasks. For a predictions file, its task.")
]
Filter = Annotated[
    str | None, Option("--filter", help="Which of a task's filters to use. Default: its first.")
]
Metrics = Annotated[list[str] | None, Option(help="Only these metrics; all by default.")]
LoggedRun = Annotated[Path, Argument(help=_LOGGED)]
OneRun = Annotated[Path, Argument(help=_RUN)]
Runs = Annotated[list[Path], Argument(help=_RUN)]


def options_from(data: Path | None, metadata: str = "{}") -> "Options":
    from lm_eval_claimtasks.core.options import Options
    from lm_eval_claimtasks.files.disk import parse_json

    if not isinstance(given := parse_json(metadata, "--metadata"), dict):
        raise ClaimTasksError("--metadata must be a JSON object.")
    if data:
        given["claimtasks_data"] = data
    return Options.from_metadata(given)


def split_names(given: list[str] | None) -> list[str]:
    return [name for text in given or () for name in text.replace(",", " ").split()]


def runs_from(
    paths: list[Path],
    options: "Options",
    tasks: list[str] | None,
    filter_name: str | None,
    include_path: Path | None,
) -> list["Run"]:
    from lm_eval_claimtasks.analysis.reading.sources import Selection, read_runs, require_filter

    runs = read_runs(paths, Selection(options, split_names(tasks), filter_name, include_path))
    require_filter(runs, filter_name)
    return runs
