"""What a name in `--tasks` stands for, read from a `TaskManager`'s index without building it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval.tasks import TaskManager
from lm_eval.tasks._index import Kind
from lm_eval.tasks._yaml_loader import load_yaml
from more_itertools import always_iterable


class Member(NamedTuple):
    """One task of a group or a tag."""

    name: str
    spec: Any
    """What `TaskManager.load` takes for it: a name, a path, a config or a ready-made task."""


def load_task_yaml(path: Path) -> dict[str, Any]:
    """With its `include` merged in, and each `!function` imported."""
    return dict(load_yaml(path, resolve_func=True))


class TaskIndex:
    def __init__(self, manager: TaskManager) -> None:
        self._entries = manager.task_index

    def __contains__(self, spec: object) -> bool:
        return isinstance(spec, str) and spec in self._entries

    def is_group(self, spec: object) -> bool:
        return spec in self and self._entries[spec].kind is Kind.GROUP

    def members(self, spec: Any) -> Iterator[Member]:
        """The tasks under a group or a tag, at any depth. Anything else is its own one member."""
        children = self._children(spec)
        if not children:
            yield Member(_name_of(spec), spec)
        for child in children:
            yield from self.members(child)

    def task_class(self, spec: Any) -> object:
        """The `class` of a task's name or config. None if it has none."""
        if isinstance(spec, Mapping):
            return spec.get("class")
        if spec in self and self._entries[spec].kind is Kind.PY_TASK:
            return load_task_yaml(self._entries[spec].yaml_path)["class"]
        return None

    def _children(self, spec: Any) -> list[Any]:
        if isinstance(spec, Mapping) and "group" in spec and "class" not in spec:
            # With no list of tasks, it refers to a group of the index.
            return list(always_iterable(spec.get("task") or spec["group"]))
        if spec not in self:
            return []
        entry = self._entries[spec]
        if entry.kind is Kind.TAG:
            return sorted(entry.tags)
        return list(always_iterable(entry.cfg.get("task"))) if entry.kind is Kind.GROUP else []


def _name_of(spec: Any) -> str:
    return str(spec.get("task") if isinstance(spec, Mapping) else getattr(spec, "task_name", spec))
