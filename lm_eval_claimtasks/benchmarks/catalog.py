"""Tasks, as their YAML files declare them. Reads the files without the harness."""

import difflib
import importlib
import pkgutil
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from more_itertools import always_iterable

from lm_eval_claimtasks.claims import (
    FROM_DATA,
    Benchmark,
    Figure,
    OpenReader,
    Reader,
    Setting,
    Split,
)
from lm_eval_claimtasks.errors import ClaimTasksError, log, refuse
from lm_eval_claimtasks.files.disk import read_text
from lm_eval_claimtasks.locations import TASK_YAMLS
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.scoring.metrics import Tally, metric_names
from lm_eval_claimtasks.scoring.overlap import TRIPLET_METRICS, TripletScorer
from lm_eval_claimtasks.scoring.records import Record

Config = Mapping[str, Any]

OWN_CLAIMS_YAML = TASK_YAMLS / "own_claims" / "own_claims.yaml"
"""What a user's YAML with the class `OwnClaims` starts from."""


@dataclass(frozen=True)
class TaskSpec:
    name: str
    benchmark_name: str
    setting_name: str
    split: str
    metrics: tuple[str, ...]
    configured_reader: OpenReader | None = field(default=None, compare=False)

    @classmethod
    def from_config(cls, config: Config) -> "TaskSpec":
        keys = ("task", "dataset_path", "dataset_name", "test_split", "metric_list")
        refuse(
            (key for key in keys if not config.get(key)),
            f"Keys that the task {config.get('task')} lacks",
            "Compare it with a YAML of the pack.",
        )
        name, benchmark, setting, split, listed = (config[key] for key in keys)
        spec = cls(name, benchmark, setting, split, _listed_metrics(name, listed))
        spec._require("dataset_path", benchmark, _benchmark_names())
        spec._require("dataset_name", setting, spec.benchmark.settings)
        spec._require("test_split", split, spec.benchmark.splits)
        known = metric_names(spec.setting.own_metrics)
        usable = [m for m in known if spec.setting.explained or m not in TRIPLET_METRICS]
        for metric in spec.metrics:
            if metric not in usable:
                raise ClaimTasksError(
                    f"{name}: Unknown metric {metric} for the setting {setting}. "
                    f"The metrics: {', '.join(usable)}."
                )
        if not (given := config.get("dataset_kwargs")):
            return spec
        if not spec.benchmark.configured:
            raise ClaimTasksError(f"{name}: dataset_kwargs cannot take effect on {benchmark}.")
        file = (config.get("metadata") or {}).get("config_source", "inline")
        try:
            reader = spec.benchmark.configured(given, Path(file).absolute().parent)
        except ClaimTasksError as error:
            raise ClaimTasksError(f"{name}: {error}") from None
        return replace(spec, configured_reader=reader)

    def _require(self, key: str, value: object, allowed: Collection[str]) -> None:
        if value not in list(allowed):
            raise ClaimTasksError(f"{self.name}: {key} {value} is none of {', '.join(allowed)}.")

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
        spec = cls(name, benchmark, setting, split, tuple(recorded["metrics"]))
        spec._require("the benchmark", benchmark, _benchmark_names())
        spec._require("the setting", setting, spec.benchmark.settings)
        # Format 1 let a task list another benchmark's metrics.
        known = metric_names(spec.setting.own_metrics)
        return replace(spec, metrics=tuple(m for m in spec.metrics if m in known))

    def tally(self, records: Sequence[Record]) -> Tally:
        setting = self.setting
        return Tally(records, setting.labels, setting.own_metrics)

    def higher_is_better(self, metric: str) -> bool | None:
        own = self.setting.own_metrics
        name, _ = metric_names(own)[metric]
        return None if name in own.rates else name != "cut_off_rate"

    def more_facets(self, options: Options) -> Mapping[str, Mapping[str, Sequence[str]]]:
        return self.reader(options).more_facets()

    def figures(self, release: str | None) -> Sequence[Figure]:
        """The published scores, for a run whose claims were recognised as `release`."""
        return self.benchmark.published(self.setting, self.split) if release else ()

    @property
    def benchmark(self) -> Benchmark:
        return _benchmark(self.benchmark_name)

    @property
    def setting(self) -> Setting:
        setting = self.benchmark.settings[self.setting_name]
        unscored = setting.explained and not self._triplet_metrics
        return replace(setting, explained=False) if unscored else setting

    @property
    def primary_metric(self) -> str:
        return next(
            m for m in (self.setting.primary_metric, "acc", *self.metrics) if m in self.metrics
        )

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

    def fitted(self, options: Options) -> "TaskSpec":
        """With the options applied, and with the labels and metrics that its data has."""
        spec = self.with_options(options)
        depends = FROM_DATA in self.benchmark.settings
        return spec.fitted_to(spec.reader(options).split()) if depends else spec

    def fitted_to(self, split: Split) -> "TaskSpec":
        if split.setting is None:
            return self
        paired = any(claim.pair for claim in split.claims)
        metrics = tuple(m for m in self.metrics if paired or m != "pair_acc") or self.metrics
        return replace(self, setting_name=split.setting, metrics=metrics)

    def reader(self, options: Options, split: str | None = None) -> Reader:
        opened = self.configured_reader or self.benchmark.reader
        return opened(options, self.setting, split or self.split)

    def triplet_scorer(self, options: Options) -> TripletScorer | None:
        """Ready for use, so that what it lacks is found before inference."""
        if not self._triplet_metrics:
            return None
        scorer = TripletScorer(self._triplet_metrics, options.bertscore_model)
        scorer.prepare()
        return scorer


def tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    configs = _configs(include_path)
    return {name: TaskSpec.from_config(c) for name, c in configs.items() if "group" not in c}


def main_tasks(options: Options, include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks that a file of predictions may be taken for, the likeliest of each kind first."""
    with_data = [
        b for b in map(_benchmark, _benchmark_names()) if options.claims or not b.configured
    ]
    names = [*_own_names(include_path), *(task for each in with_data for task in each.main_tasks)]
    return [find_task(name, include_path) for name in names]


def _own_names(include_path: Path | None) -> list[str]:
    theirs = _configs_in(include_path) if include_path else {}
    return [name for name, config in theirs.items() if is_claim_task(config)]


def audited_tasks(include_path: Path | None = None) -> dict[str, TaskSpec]:
    """By the name of its row, each benchmark's audited tasks, and then the user's own."""
    rows = {row: t for name in _benchmark_names() for row, t in _benchmark(name).audited.items()}
    rows |= {name: name for name in _own_names(include_path)}
    return {row: find_task(task, include_path) for row, task in rows.items()}


def pack_config(spec: TaskSpec) -> Config | None:
    """The pack's own YAML for this benchmark, setting and split, with `!function`s as text."""
    wanted = [(spec.benchmark_name, name, spec.split) for name in (spec.setting_name, FROM_DATA)]
    for config in _configs().values():
        if tuple(map(config.get, ("dataset_path", "dataset_name", "test_split"))) in wanted:
            return config
    return None


def find_task(name: str, include_path: Path | None = None) -> TaskSpec:
    configs = {key: c for key, c in _configs(include_path).items() if "group" not in c}
    if name not in configs:
        closest = ", ".join(difflib.get_close_matches(name, configs, cutoff=0))
        hint = "" if include_path else " A task of your own needs --include_path."
        raise ClaimTasksError(f"There is no task {name}. The closest: {closest}.{hint}")
    return TaskSpec.from_config(configs[name])


def expand(name: str, include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks that a task, tag or group name stands for."""
    configs = _configs(include_path)
    if "group" in configs.get(name, ()):
        members = [m if isinstance(m, str) else m.get("task", "") for m in configs[name]["task"]]
        return [spec for member in members for spec in expand(str(member), include_path)]
    tagged = [key for key, c in configs.items() if name in always_iterable(c.get("tag"))]
    return [find_task(each, include_path) for each in tagged or [name]]


def named(names: Sequence[str], include_path: Path | None = None) -> list[TaskSpec]:
    """The tasks of a command line's names, which may be joined by commas."""
    words = [word for text in names for word in text.replace(",", " ").split()]
    return list({s.name: s for word in words for s in expand(word, include_path)}.values())


def is_claim_task(config: Config) -> bool:
    """For a YAML whose `!function`s are still text."""
    return "lm_eval_claimtasks." in str(config.get("class")) and "task" in config


def _listed_metrics(task: str, listed: object) -> tuple[str, ...]:
    entries: list[Any] = listed if isinstance(listed, list) else [listed]
    refuse(
        (str(e) for e in entries if not isinstance(e, Mapping) or list(e) != ["metric"]),
        f"Entries in the metric_list of {task} that cannot take effect",
        "Write each as `- metric: NAME`, with no other key: the pack computes its metrics itself.",
    )
    return tuple(dict.fromkeys(str(entry["metric"]) for entry in entries))


@cache
def _benchmark_names() -> list[str]:
    return [each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg]


def _benchmark(name: str) -> Benchmark:
    found: Benchmark = importlib.import_module(f"{__package__}.{name}.benchmark").BENCHMARK
    return found


def _configs(include_path: Path | None = None) -> Mapping[str, Config]:
    """By name, the pack's tasks and groups, and the user's, which win as in the harness."""
    if include_path is None:
        return _pack_configs()
    if not (theirs := _configs_in(include_path)):
        raise ClaimTasksError(f"--include_path {include_path} has no YAML of a claim task.")
    return {**_pack_configs(), **theirs}


@cache
def _pack_configs() -> Mapping[str, Config]:
    return _configs_in(TASK_YAMLS)


def _configs_in(folder: Path) -> dict[str, Config]:
    configs: dict[str, Config] = {}
    for path in sorted(folder.rglob("[!.]*.yaml")):
        try:
            config = _load(path)
        except ClaimTasksError as error:  # The harness skips it too, and it may be none of ours.
            log.warning("Skipping a YAML: %s", error)
            continue
        if is_claim_task(config):
            metadata = {**(config.get("metadata") or {}), "config_source": str(path)}
            configs[str(config["task"])] = {**config, "metadata": metadata}
        elif "group" in config:
            configs[str(config["group"])] = config
    return configs


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves `!function` as text."""


_Loader.add_constructor("!function", _Loader.construct_scalar)


def _load(path: Path, within: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in within:
        raise ClaimTasksError(f"{path} includes itself.")
    try:
        config = yaml.load(read_text(path), _Loader)
    except yaml.YAMLError as error:
        raise ClaimTasksError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(config, dict):
        return {}
    merged = _load(OWN_CLAIMS_YAML) if str(config.get("class")).endswith(".OwnClaims") else {}
    for name in always_iterable(config.get("include")):
        merged |= _load(path.parent / name, (*within, path.resolve()))
    return {**merged, **config}
