"""Loading our tasks before the model. The harness reads data only after it, minutes later."""

from collections.abc import Mapping
from typing import Any

from lm_eval.tasks import TaskManager
from more_itertools import always_iterable

from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.harness.adapter.task_index import TaskIndex
from lm_eval_claimtasks.harness.backends.api.endpoint import require_right_endpoint
from lm_eval_claimtasks.harness.hooks.invocation import parsed
from lm_eval_claimtasks.harness.hooks.our_tasks import is_claim_task


def prepared(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """`simple_evaluate`'s arguments with our tasks built, and whether they name any of ours.

    The harness still builds the others itself, after it has set the seeds that they may use.
    """
    tasks = list(always_iterable(arguments.get("tasks"), base_type=(str, dict)))
    model_args = parsed(arguments.get("model_args"))
    metadata = {**model_args, **(arguments.get("metadata") or {})}
    manager = arguments.get("task_manager") or TaskManager(metadata=metadata)
    _refuse_lost_options(metadata, manager, tasks)
    index = TaskIndex(manager)
    specs = [member.spec for task in tasks for member in index.members(task)]
    names_ours = any(is_claim_task(spec) or is_claim_task(index.task_class(spec)) for spec in specs)
    if names_ours:
        require_right_endpoint(arguments.get("model"), model_args)
    others = [task for task in tasks if not _has_only_claim_tasks(task, index)]
    if len(others) == len(tasks):
        return {**arguments, "task_manager": manager}, names_ours
    from lm_eval_claimtasks.harness.hooks.first_run import load_or_explain

    def load_ours(listed: list[Any]) -> Any:
        return manager.load([task for task in listed if _has_only_claim_tasks(task, index)])

    loaded = load_or_explain(manager, tasks, load_ours)
    in_groups = {name for names in loaded["group_map"].values() for name in names}
    built = [*loaded["groups"].items(), *loaded["tasks"].items()]
    top_level = [each for name, each in built if name not in in_groups]
    return {**arguments, "task_manager": manager, "tasks": [*top_level, *others]}, names_ours


def _has_only_claim_tasks(spec: object, index: TaskIndex) -> bool:
    return all(is_claim_task(index.task_class(member.spec)) for member in index.members(spec))


def _refuse_lost_options(metadata: Mapping[str, Any], manager: Any, tasks: list[Any]) -> None:
    """The harness gives `metadata` only to a TaskManager that it makes itself."""
    received = [task.config.metadata for task in tasks if is_claim_task(task)]
    if len(received) < len(tasks):  # The manager has the rest still to build.
        received.append(manager.metadata or {})
    lost = [
        name
        for name, value in metadata.items()
        if is_meant_for_us(name) and any(each.get(name) != value for each in received)
    ]
    refuse(
        lost,
        "Options that the harness does not pass to a ready-made TaskManager or task",
        "Give them to it: TaskManager(metadata={...}).",
    )
