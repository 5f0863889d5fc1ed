"""The pack's tasks, as its YAML files declare them. Reads them without the harness."""

import difflib
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable

from lm_eval_claimtasks.claims import Benchmark, Reader, Setting
from lm_eval_claimtasks.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.locations import TASK_YAMLS, cache_folder
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.scoring.metrics import Tally, split_name
from lm_eval_claimtasks.scoring.overlap import TRIPLET_METRICS, TripletScorer
from lm_eval_claimtasks.scoring.records import Record


@dataclass(frozen=True)
class TaskSpec:
    name: str
    benchmark_name: str
    setting_name: str
    split: str
    metrics: tuple[str, ...]

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TaskSpec":
        keys = ("task", "dataset_path", "dataset_name", "test_split", "metric_list")
        refuse(
            (key for key in keys if not config.get(key)),
            f"Keys that the task {config.get('task')} lacks",
            "Compare it with a YAML of the pack.",
        )
        name, benchmark, setting, split, listed = (config[key] for key in keys)
        metrics = tuple(entry["metric"] for entry in listed)
        for metric in metrics:
            split_name(metric)
        return cls(name, benchmark, setting, split, metrics)

    def recorded(self) -> dict[str, Any]:
        """For a run's results: all that it takes to read them without the YAML or the data."""
        return {
            "benchmark": self.benchmark_name,
            "setting": self.setting_name,
            "split": self.split,
            "metrics": list(self.metrics),
        }

    @classmethod
    def from_recorded(cls, name: str, recorded: Mapping[str, Any]) -> "TaskSpec":
        benchmark, setting, split = (recorded[key] for key in ("benchmark", "setting", "split"))
        return cls(name, benchmark, setting, split, tuple(recorded["metrics"]))

    def tally(self, records: Sequence[Record]) -> Tally:
        return Tally(records, self.setting.labels)

    def higher_is_better(self, metric: str) -> bool | None:
        return {"first_image_rate": None, "cut_off_rate": False}.get(metric, True)

    @property
    def benchmark(self) -> Benchmark:
        module = f"{__package__}.{self.benchmark_name}.benchmark"
        found: Benchmark = importlib.import_module(module).BENCHMARK
        return found

    @property
    def setting(self) -> Setting:
        settings = self.benchmark.settings
        if self.setting_name not in settings:
            raise ClaimTasksError(
                f"{self.name}: dataset_name {self.setting_name} is none of {', '.join(settings)}."
            )
        setting = settings[self.setting_name]
        return setting if self._triplet_metrics else replace(setting, explained=False)

    @property
    def primary_metric(self) -> str:
        return "pair_acc" if "pair_acc" in self.metrics else "acc"

    @property
    def _triplet_metrics(self) -> list[str]:
        return [metric for metric in self.metrics if metric in TRIPLET_METRICS]

    def with_options(self, options: Options) -> "TaskSpec":
        refuse(
            (metric for metric in options.skip_metrics if metric not in TRIPLET_METRICS),
            "Names in claimtasks_skip_metrics that are not triplet metrics",
            f"Choose from {', '.join(TRIPLET_METRICS)}.",
        )
        return replace(
            self, metrics=tuple(m for m in self.metrics if m not in options.skip_metrics)
        )

    def reader(self, options: Options, split: str | None = None) -> Reader:
        return self.benchmark.reader(options, self.setting, split or self.split)

    def triplet_scorer(self, options: Options) -> TripletScorer | None:
        """Ready for use, so that what it lacks is found before inference."""
        if not self._triplet_metrics:
            return None
        folder = cache_folder() / "embeddings"
        scorer = TripletScorer(self._triplet_metrics, options.bertscore_model, folder)
        scorer.prepare()
        return scorer


@cache
def tasks() -> dict[str, TaskSpec]:
    configs = [_load(path) for path in sorted(TASK_YAMLS.glob("*/*.yaml"))]
    return {config["task"]: TaskSpec.from_config(config) for config in configs}


def pack_config(spec: TaskSpec) -> Mapping[str, Any] | None:
    """The pack's own YAML for this benchmark, setting and split, with `!function`s as text."""
    wanted = spec.benchmark_name, spec.setting_name, spec.split
    for path in sorted(TASK_YAMLS.glob("*/*.yaml")):
        config = _load(path)
        if tuple(map(config.get, ("dataset_path", "dataset_name", "test_split"))) == wanted:
            return config
    return None


def find_task(name: str) -> TaskSpec:
    if name not in tasks():
        closest = ", ".join(difflib.get_close_matches(name, tasks(), cutoff=0))
        raise ClaimTasksError(f"There is no task {name}. The closest: {closest}.")
    return tasks()[name]


def expand(name: str) -> list[TaskSpec]:
    """The tasks that a task, tag or group name stands for."""
    configs = [_load(path) for path in sorted(TASK_YAMLS.rglob("*.yaml"))]
    names = [config["task"] for config in configs if config.get("tag") == name]
    names += [task for config in configs if config.get("group") == name for task in config["task"]]
    return [find_task(each) for each in names or [name]]


@cache
def _load(path: Path) -> dict[str, Any]:
    config = yaml.load(path.read_bytes(), yaml.BaseLoader)  # It leaves `!function` as text.
    merged: dict[str, Any] = {}
    for name in always_iterable(config.get("include")):
        merged |= _load(path.parent / name)
    return {**merged, **config}
