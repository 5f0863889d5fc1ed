"""Finding tasks by name, tag or group."""

import difflib
from collections.abc import Sequence
from pathlib import Path

from more_itertools import always_iterable

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.settings import FROM_DATA
from lm_eval_claimtasks.tasks.registry import benchmark_named, benchmark_names
from lm_eval_claimtasks.tasks.spec import TaskSpec
from lm_eval_claimtasks.tasks.yaml_files import (
    Config,
    all_configs,
    configs_in,
    is_claim_task,
)


def tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    configs = all_configs(include_path)
    return {name: TaskSpec.from_config(c) for name, c in configs.items() if "group" not in c}


def main_tasks(options: Options, include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks that a file of predictions may be taken for, the likeliest of each kind first."""
    with_data = [
        b for b in map(benchmark_named, benchmark_names()) if options.claims or not b.configured
    ]
    names = [*_own_names(include_path), *(task for each in with_data for task in each.main_tasks)]
    return [find_task(name, include_path) for name in names]


def _own_names(include_path: Path | None) -> list[str]:
    theirs = configs_in(include_path) if include_path else {}
    return [name for name, config in theirs.items() if is_claim_task(config)]


def audited_tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    """By the name of its row, each benchmark's audited tasks, and then the user's own."""
    rows = {
        row: t for name in benchmark_names() for row, t in benchmark_named(name).audited.items()
    }
    rows |= {name: name for name in _own_names(include_path)}
    return {row: find_task(task, include_path) for row, task in rows.items()}


def pack_config(spec: TaskSpec) -> Config | None:
    """The pack's own YAML for this benchmark, setting and split, with `!function`s as text."""
    wanted = [(spec.benchmark_name, name, spec.split) for name in (spec.setting_name, FROM_DATA)]
    for config in all_configs().values():
        if tuple(map(config.get, ("dataset_path", "dataset_name", "test_split"))) in wanted:
            return config
    return None


def find_task(name: str, include_path: Path | None = None) -> TaskSpec:
    configs = {key: c for key, c in all_configs(include_path).items() if "group" not in c}
    if name not in configs:
        closest = ", ".join(difflib.get_close_matches(name, configs, cutoff=0))
        hint = "" if include_path else " A task of your own needs --include_path."
        raise ClaimTasksError(f"There is no task {name}. The closest: {closest}.{hint}")
    return TaskSpec.from_config(configs[name])


def expand(name: str, include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks that a task, tag or group name stands for."""
    configs = all_configs(include_path)
    if "group" in configs.get(name, ()):
        members = [m if isinstance(m, str) else m.get("task", "") for m in configs[name]["task"]]
        return [spec for member in members for spec in expand(str(member), include_path)]
    tagged = [key for key, c in configs.items() if name in always_iterable(c.get("tag"))]
    return [find_task(each, include_path) for each in tagged or [name]]


def named(names: Sequence[str], include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks of a command line's names, which may be joined by commas."""
    words = [word for text in names for word in text.replace(",", " ").split()]
    return list({s.name: s for word in words for s in expand(word, include_path)}.values())
