"""A task's spec: its benchmark, setting, split and metrics."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.benchmarks import Benchmark, Figure
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.options import Options, is_meant_for_us
from lm_eval_claimtasks.core.readers import Evidence, OpenReader, Reader
from lm_eval_claimtasks.core.settings import FROM_DATA, Setting
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.metrics import Tally, higher_is_better, metric_names
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.triplets.overlap import TRIPLET_METRICS, TripletScorer
from lm_eval_claimtasks.tasks.label_spellings import spelling, usual_spellings
from lm_eval_claimtasks.tasks.registry import benchmark_named, benchmark_names
from lm_eval_claimtasks.tasks.yaml_files import Config


@dataclass(frozen=True)
class TaskSpec:
    name: str
    benchmark_name: str
    setting_name: str
    split: str
    metrics: tuple[str, ...]
    labels: tuple[str, ...] = ()
    """The labels that the data has. Empty where the setting fixes them."""
    spellings: Mapping[str, str | None] = field(default_factory=dict, compare=False)
    """The label for each of the data's own ways to write one."""
    configured_reader: OpenReader | None = field(default=None, compare=False)
    """The reader that the YAML's `dataset_kwargs` describe."""
    yaml_options: Mapping[str, object] = field(default_factory=dict, compare=False)
    """The `claimtasks_*` keys of the YAML's `metadata`."""

    @classmethod
    def from_config(cls, config: Config) -> "TaskSpec":
        keys = ("task", "dataset_path", "dataset_name", "test_split", "metric_list")
        refuse(
            (key for key in keys if not config.get(key)),
            f"Keys that the task {config.get('task')} lacks",
            "Compare it with a YAML of the pack.",
        )
        name, benchmark, setting, split, listed = (config[key] for key in keys)
        metadata = config.get("metadata") or {}
        options = {key: value for key, value in metadata.items() if is_meant_for_us(key)}
        metrics = _listed_metrics(name, listed)
        spec = cls(name, benchmark, setting, split, metrics, yaml_options=options)
        spec._require("dataset_path", benchmark, benchmark_names())
        spec._require("dataset_name", setting, spec.benchmark.settings)
        spec._require("test_split", split, spec.benchmark.splits)
        if FROM_DATA not in spec.benchmark.settings:  # Otherwise its labels are not yet known.
            spec._require_known_metrics()
        if dataset_kwargs := config.get("dataset_kwargs"):
            yaml_folder = Path(metadata.get("config_source", "inline")).absolute().parent
            return spec._configured(dataset_kwargs, yaml_folder)
        return spec

    def _require_known_metrics(self) -> None:
        known = metric_names(self.setting.own_metrics, self.setting.labels)
        usable = [m for m in known if self.setting.explained or m not in TRIPLET_METRICS]
        for metric in self.metrics:
            if metric not in usable:
                raise ClaimTasksError(
                    f"{self.name}: Unknown metric {metric} for the setting {self.setting_name}. "
                    f"The metrics: {', '.join(usable)}."
                )

    def _configured(self, dataset_kwargs: Mapping[str, Any], yaml_folder: Path) -> "TaskSpec":
        if not self.benchmark.configured:
            raise ClaimTasksError(
                f"{self.name}: dataset_kwargs cannot take effect on {self.benchmark_name}."
            )
        try:
            reader = self.benchmark.configured(dataset_kwargs, yaml_folder)
        except ClaimTasksError as error:
            raise ClaimTasksError(f"{self.name}: {error}") from None
        return replace(self, configured_reader=reader)

    def _require(self, key: str, value: object, allowed: Collection[str]) -> None:
        if value not in list(allowed):
            raise ClaimTasksError(f"{self.name}: {key} {value} is none of {', '.join(allowed)}.")

    def recorded(self) -> dict[str, Any]:
        """What a run's results store, so that they can be read without the YAML or the data."""
        recorded: dict[str, Any] = {
            "benchmark": self.benchmark_name,
            "setting": self.setting_name,
            "split": self.split,
            "metrics": list(self.metrics),
        }
        if self.labels:
            recorded["labels"] = list(self.labels)
            recorded["label_spellings"] = dict(self.spellings)
            recorded["needs_yaml"] = self.configured_reader is not None
        return recorded

    @classmethod
    def from_recorded(
        cls, name: str, recorded: Mapping[str, Any], dataset_kwargs: Mapping[str, Any] | None = None
    ) -> "TaskSpec":
        """`dataset_kwargs` are those in the run's results, for runs that recorded no labels."""
        benchmark, setting, split = (recorded[key] for key in ("benchmark", "setting", "split"))
        spec = cls(
            name,
            benchmark,
            setting,
            split,
            tuple(recorded["metrics"]),
            labels=tuple(recorded.get("labels", ())),
            spellings=recorded.get("label_spellings", {}),
            configured_reader=_ReaderWithoutYaml if recorded.get("needs_yaml") else None,
        )
        spec._require("the benchmark", benchmark, benchmark_names())
        spec._require("the setting", setting, spec.benchmark.settings)
        if dataset_kwargs and not spec.labels:
            spellings = spec.benchmark.spellings_in(dataset_kwargs)
            return replace(spec, spellings=spellings, configured_reader=_ReaderWithoutYaml)
        return spec

    def read_label(self, written: str) -> str | None:
        """The label that a cell in a file of predictions stands for, if it is one of the task's."""
        answers = self.setting.answers
        known = {**usual_spellings(answers), **self.spellings}
        if spelling(written) not in known:
            return parse_label(written, answers)
        label = known[spelling(written)]
        return label if label in answers.labels else None

    def tally(self, records: Sequence[Record]) -> Tally:
        setting = self.setting
        return Tally(records, setting.labels, setting.own_metrics)

    def higher_is_better(self, metric: str) -> bool | None:
        return higher_is_better(metric, self.setting.own_metrics)

    def more_facets(self, options: Options) -> Mapping[str, Mapping[str, Sequence[str]]]:
        return self.reader(options).more_facets()

    def figures(self, release: str | None) -> Sequence[Figure]:
        """The published scores, for a run whose claims were recognised as `release`."""
        return self.benchmark.published(self.setting, self.split) if release else ()

    @property
    def benchmark(self) -> Benchmark:
        return benchmark_named(self.benchmark_name)

    @property
    def setting(self) -> Setting:
        setting = self.benchmark.settings[self.setting_name]
        if self.labels and self.benchmark.answers_for:
            setting = replace(setting, answers=self.benchmark.answers_for(self.labels))
        if setting.explained and not self._triplet_metrics:
            setting = replace(setting, explained=False)
        return setting

    @property
    def primary_metric(self) -> str:
        return next(
            m for m in (self.setting.primary_metric, "acc", *self.metrics) if m in self.metrics
        )

    @property
    def _triplet_metrics(self) -> list[str]:
        return [metric for metric in self.metrics if metric in TRIPLET_METRICS]

    def options_under(self, given: Options) -> Options:
        """The YAML's options, overridden by those that the user gave."""
        chosen = given.model_dump(exclude_unset=True, exclude_none=True)
        return Options.from_metadata(self.yaml_options).model_copy(update=chosen)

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
        if FROM_DATA not in self.benchmark.settings:
            return spec
        return spec.fitted_to(spec.reader(options).split())

    def fitted_to(self, split: Split) -> "TaskSpec":
        if split.setting is None:
            return self
        paired = any(claim.pair for claim in split.claims)
        metrics = tuple(m for m in self.metrics if paired or m != "pair_acc") or self.metrics
        spec = replace(
            self,
            setting_name=split.setting,
            metrics=metrics,
            labels=split.labels,
            spellings=split.spellings,
        )
        spec._require_known_metrics()
        return spec

    def reader(self, options: Options, split: str | None = None) -> Reader:
        opened = self.configured_reader or self.benchmark.reader
        return opened(self.options_under(options), self.setting, split or self.split)

    def triplet_scorer(self, options: Options) -> TripletScorer | None:
        """The scorer is prepared now, so that a missing dependency is found before inference."""
        if not self._triplet_metrics:
            return None
        scorer = TripletScorer(self._triplet_metrics, options.bertscore_model)
        scorer.prepare()
        return scorer


class _ReaderWithoutYaml(Reader):
    """Refuses to read the data of a saved run whose YAML mapped its columns or labels."""

    _MESSAGE = "Only the task's YAML says how to read its claims: give --include_path."

    def __init__(self, options: Options, _setting: Setting, _split: str) -> None:
        self.folder = options.data_folder

    def split(self) -> Split:
        raise ClaimTasksError(self._MESSAGE)

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        raise ClaimTasksError(self._MESSAGE)


def _listed_metrics(task: str, listed: object) -> tuple[str, ...]:
    entries: list[Any] = listed if isinstance(listed, list) else [listed]
    refuse(
        (str(e) for e in entries if not isinstance(e, Mapping) or list(e) != ["metric"]),
        f"Entries in the metric_list of {task} that cannot take effect",
        "Write each as `- metric: NAME`, with no other key: the pack computes its metrics itself.",
    )
    return tuple(dict.fromkeys(str(entry["metric"]) for entry in entries))
