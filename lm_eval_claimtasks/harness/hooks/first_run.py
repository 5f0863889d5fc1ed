"""One error message for all the tasks of a command that cannot run, with tasks that can."""

from collections.abc import Callable, Sequence
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.web import is_offline
from lm_eval_claimtasks.harness.adapter.task_index import TaskIndex
from lm_eval_claimtasks.harness.hooks.suggested_command import suggest
from lm_eval_claimtasks.tasks.loading import CannotRun
from lm_eval_claimtasks.tasks.open_tasks import GENERATED_TASK, is_obtainable, nearest_open
from lm_eval_claimtasks.tasks.spec import TaskSpec


def load_or_explain(manager: Any, asked: list[Any], load: Callable[[list[Any]], Any]) -> Any:
    """`load(asked)`, or one ClaimTasksError about every task that it cannot load."""
    index = TaskIndex(manager)
    _refuse_overlap(index, asked)
    try:
        return load(asked)
    except ClaimTasksError as error:
        first_error = error
    members = {member.name: member.spec for each in asked for member in index.members(each)}
    by_message: dict[str, ClaimTasksError] = {}
    runnable = []
    for name, spec in members.items():
        try:
            load([spec])
            runnable.append(name)
        except ClaimTasksError as error:
            by_message.setdefault(str(error), error)
    # A group's own settings can cause an error that none of its tasks has alone.
    errors = list(by_message.values()) or [first_error]
    without_files = [error.spec for error in errors if isinstance(error, CannotRun)]
    paragraphs = [str(error) for error in errors]
    if len(without_files) == len(errors):
        options = Options.from_metadata(manager.metadata or {})
        paragraphs += _alternatives(without_files, runnable, options)
    raise ClaimTasksError("\n\n".join(paragraphs))


def _refuse_overlap(index: TaskIndex, asked: Sequence[Any]) -> None:
    """The harness allows a task twice only if neither time is through a group."""
    first_through: dict[str, str] = {}
    for name in (each for each in asked if each in index):
        for member in index.members(name):
            other = first_through.setdefault(member.name, name)
            if other != name and (index.is_group(name) or index.is_group(other)):
                raise ClaimTasksError(
                    f"--tasks has {member.name} twice, through {other} and {name}: leave one out."
                )


def _alternatives(
    without_files: Sequence[TaskSpec], runnable: Sequence[str], options: Options
) -> list[str]:
    """Paragraphs that suggest other tasks. Real data comes before generated data."""
    failed = {spec.name for spec in without_files}
    similar = [spec for spec in nearest_open(without_files) if spec.name not in failed]
    if ready := [spec.name for spec in similar if is_obtainable(spec, options)]:
        return [suggest("These real tasks need no permission, and run now", [*ready, *runnable])]
    wants_images = any(spec.setting.images for spec in without_files)
    generated = f"With no download, {GENERATED_TASK} runs on generated claims"
    if similar:
        when = "without HF_HUB_OFFLINE" if is_offline() else "once their downloads work"
        names = [*(spec.name for spec in similar), *runnable]
        later = suggest(f"These real tasks need no permission, and run {when}", names)
        return [f"{generated}.", later] if wants_images else [later]
    if runnable:
        return [suggest("The other tasks run now", runnable)]
    return [suggest(generated, [GENERATED_TASK])] if wants_images else []
