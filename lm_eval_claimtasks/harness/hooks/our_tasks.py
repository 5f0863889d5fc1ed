"""Recognising the pack's tasks without importing `ClaimTask`, which runs of other tasks skip."""

import functools
from typing import Any

from lm_eval_claimtasks.locations import TASK_YAMLS


def is_claim_task(task_or_class: object) -> bool:
    return getattr(task_or_class, "IS_CLAIM_TASK", False) is True


def claim_tasks_in(task_dict: object) -> dict[str, Any]:
    """By name. `evaluate` takes its tasks in nested dicts."""
    found: dict[str, Any] = {}
    if isinstance(task_dict, dict):
        for name, value in task_dict.items():
            if is_claim_task(value):
                found[name] = value
            else:
                found |= claim_tasks_in(value)
    return found


def are_all_pack_names(tasks: object) -> bool:
    """Whether a run's `tasks` name the pack's own tasks, groups and tags, and nothing else."""
    listed = tasks if isinstance(tasks, list) else [tasks]
    names = {name for entry in listed for name in str(entry).split(",")}
    return bool(names) and names <= _pack_names()


@functools.cache
def _pack_names() -> set[str]:
    """Each task and group has its file's name, and each tag its folder's."""
    return {path.stem for path in (*TASK_YAMLS.rglob("*.yaml"), *TASK_YAMLS.glob("[a-z]*/"))}
