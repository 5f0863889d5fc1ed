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
from lm_eval_claimtasks.tasks.yaml_files import Config, all_configs, configs_in, is_claim_task


def task_names(include_path: Path | None = None) -> list[str]:
    return [name for name, config in all_configs(include_path).items() if "group" not in config]


def tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    configs = all_configs(include_path)
    return {name: TaskSpec.from_config(configs[name]) for name in task_names(include_path)}


def main_tasks(options: Options, include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks that a file of predictions may belong to, the likeliest of each kind first."""
    names = _own_names(include_path)
    for benchmark in map(benchmark_named, benchmark_names()):
        if options.claims or not benchmark.configured:
            names += benchmark.main_tasks
    return [find_task(name, include_path) for name in names]


def _own_names(include_path: Path | None) -> list[str]:
    theirs = configs_in(include_path) if include_path else {}
    return [name for name, config in theirs.items() if is_claim_task(config)]


def audited_tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    """The task for each row of `claimtasks audit`: the benchmarks', and then the user's own."""
    rows: dict[str, str] = {}
    for benchmark in map(benchmark_named, benchmark_names()):
        rows |= benchmark.audited
    rows |= {name: name for name in _own_names(include_path)}
    return {row: find_task(task, include_path) for row, task in rows.items()}


def pack_config(spec: TaskSpec) -> Config | None:
    """The pack's own YAML for this benchmark, setting and split, with `!function`s as text."""
    for config in all_configs().values():
        if (
            config.get("dataset_path") == spec.benchmark_name
            and config["dataset_name"] in (spec.setting_name, FROM_DATA)
            and config["test_split"] == spec.split
        ):
            return config
    return None


def find_config(name: str, include_path: Path | None = None) -> Config:
    config = all_configs(include_path).get(name)
    if config is None or "group" in config:
        closest = ", ".join(difflib.get_close_matches(name, task_names(include_path), cutoff=0))
        hint = "" if include_path else " A task of your own needs --include_path."
        raise ClaimTasksError(f"There is no task {name}. The closest: {closest}.{hint}")
    return config


def find_task(name: str, include_path: Path | None = None) -> TaskSpec:
    return TaskSpec.from_config(find_config(name, include_path))


def members(name: str, include_path: Path | None = None) -> list[str]:
    """The names of the tasks that a task, tag or group name stands for."""
    configs = all_configs(include_path)
    if "group" in configs.get(name, ()):
        listed = [m if isinstance(m, str) else m.get("task", "") for m in configs[name]["task"]]
        return [task for member in listed for task in members(str(member), include_path)]
    tagged = [key for key, config in configs.items() if name in always_iterable(config.get("tag"))]
    return tagged or [str(find_config(name, include_path)["task"])]


def expand(name: str, include_path: Path | None = None) -> list[TaskSpec]:
    return [find_task(member, include_path) for member in members(name, include_path)]


def named(names: Sequence[str], include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks of a command line's names, which may be joined by commas."""
    words = [word for text in names for word in text.replace(",", " ").split()]
    return list({s.name: s for word in words for s in expand(word, include_path)}.values())
