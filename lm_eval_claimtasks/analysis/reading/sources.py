"""From the paths on a command line to runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.results_files import read_results, results_files
from lm_eval_claimtasks.analysis.reading.runs import Run, name_apart
from lm_eval_claimtasks.analysis.reading.samples import (
    MAX_SAMPLES_BYTES,
    NO_FILTER,
    is_samples_file,
)
from lm_eval_claimtasks.analysis.reading.submissions import read_submission
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.disk import read_text
from lm_eval_claimtasks.tasks.catalog import find_task


@dataclass(frozen=True)
class Selection:
    """The command's options on how to read the paths."""

    options: Options = field(default_factory=Options)
    tasks: Sequence[str] = ()
    filter: str | None = None
    include_path: Path | None = None


def read_runs(
    paths: Iterable[Path], selection: Selection | None = None, beside: Sequence[Run] = ()
) -> list[Run]:
    """In the order given. `beside` are other runs that a file of predictions may belong with."""
    selection = selection or Selection()
    tasks, paths = selection.tasks, list(paths)
    files = {path: _results_at(path) for path in paths}
    found: dict[Path, list[Run]] = {}
    for path in paths:
        for file in files[path]:
            if file.resolve() not in found:
                found[file.resolve()] = read_results(file, tasks, selection.filter)
        if files[path] and not any(found[file.resolve()] for file in files[path]):
            lacks = f"no run of {', '.join(tasks)}" if tasks else "none of the pack's tasks"
            raise ClaimTasksError(f"{path} has {lacks}.")
    logged = [*(run for runs in found.values() for run in runs), *beside]
    known = {run.spec.name: run.spec for run in logged}
    fitting = [run for run in logged if not tasks or run.spec.name in tasks]
    for path in paths:
        if files[path]:
            continue
        named = [known.get(task) or find_task(task, selection.include_path) for task in tasks]
        found[path.resolve()] = [
            read_submission(path, named, fitting, selection.options, selection.include_path)
        ]
    order = dict.fromkeys(file.resolve() for path in paths for file in files[path] or [path])
    runs = name_apart([run for file in order for run in found[file]])
    if absent := [task for task in tasks if all(run.spec.name != task for run in runs)]:
        raise ClaimTasksError(f"There is no run of {', '.join(absent)} among these.")
    return runs


def require_filter(runs: Sequence[Run], name: str | None) -> None:
    """A task with one filter ignores the name, so that it can stand beside one with several."""
    if name not in (None, NO_FILTER) and all(f"filter {name}" not in run.choices for run in runs):
        raise ClaimTasksError(f"None of the runs has a filter {name}.")


def read_one(path: Path, selection: Selection, beside: Sequence[Run] = ()) -> dict[str, Run]:
    """The runs in one place by task. Two runs of a task are refused rather than chosen between."""
    runs = read_runs([path], selection, beside)
    for name, count in Counter(run.spec.name for run in runs).items():
        if count > 1:
            files = first_few([str(run.source) for run in runs if run.spec.name == name])
            raise ClaimTasksError(f"{path} has {count} runs of {name}. Name one file: {files}")
    return {run.spec.name: run for run in runs}


def is_predictions_file(path: Path) -> bool:
    return not _results_at(path)


def _results_at(path: Path) -> list[Path]:
    """Empty for a file of predictions."""
    files = results_files(path)
    if not files and is_samples_file(read_text(path, MAX_SAMPLES_BYTES)):
        raise ClaimTasksError(f"{path} is a samples file. Give its folder or its results file.")
    return files
