"""Our tasks, loaded before the model is. The harness reads data only after it, minutes later."""

from collections.abc import Mapping
from typing import Any

from lm_eval.tasks import TaskManager
from more_itertools import always_iterable

from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.harness.hooks.invocation import parsed


def prepared(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`simple_evaluate`'s arguments, with our tasks built.

    The harness still builds the others itself, after it has set the seeds that they may use.
    """
    tasks = [*always_iterable(arguments.get("tasks"), (str, dict))]
    metadata = {**parsed(arguments.get("model_args")), **(arguments.get("metadata") or {})}
    manager = arguments.get("task_manager") or TaskManager(metadata=metadata)
    _refuse_lost_options(metadata, manager, tasks)
    others = [task for task in tasks if not _is_ours(task, manager.task_index)]
    if len(others) == len(tasks):
        return {**arguments, "task_manager": manager}
    from lm_eval_claimtasks.harness.hooks.first_run import load_or_explain

    def load_ours(listed: list[Any]) -> Any:
        return manager.load([task for task in listed if _is_ours(task, manager.task_index)])

    loaded = load_or_explain(manager, tasks, load_ours)
    members = {name for names in loaded["group_map"].values() for name in names}
    built = [v for kind in ("groups", "tasks") for k, v in loaded[kind].items() if k not in members]
    return {**arguments, "task_manager": manager, "tasks": [*built, *others]}


def _refuse_lost_options(metadata: Mapping[str, Any], manager: Any, tasks: list[Any]) -> None:
    ready = [t.config.metadata for t in tasks if getattr(t, "IS_CLAIM_TASK", False)]
    holders = ready if len(ready) == len(tasks) else [*ready, manager.metadata or {}]
    refuse(
        (
            name
            for name, value in metadata.items()
            if is_meant_for_us(name) and any(each.get(name) != value for each in holders)
        ),
        "Options that the harness does not pass to a ready-made TaskManager or task",
        "Give them to it: TaskManager(metadata={...}).",
    )


def _is_ours(task: object, index: Mapping[str, Any]) -> bool:
    """For a name or a config: whether it stands for tasks of our class, and for no others."""
    if isinstance(task, str) and task in index:
        entry = index[task]
        if entry.cfg is None:
            return all(_is_ours(name, index) for name in entry.tags)
        task = entry.cfg
    if not isinstance(task, dict):
        return False
    if "class" in task:
        kind = task["class"]
        return getattr(kind, "IS_CLAIM_TASK", False) or "lm_eval_claimtasks.harness." in str(kind)
    members = task.get("task")
    return isinstance(members, list) and all(_is_ours(member, index) for member in members)
