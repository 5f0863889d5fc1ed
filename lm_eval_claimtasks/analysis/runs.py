"""Finished runs, read from what `lm_eval --output_path --log_samples` wrote."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.benchmarks.catalog import TaskSpec
from lm_eval_claimtasks.benchmarks.loading import OUTPUT_FORMAT, claim_from_doc
from lm_eval_claimtasks.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.files.disk import parse_json, read_json, read_text
from lm_eval_claimtasks.fingerprints import fingerprint
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.replies import Reply
from lm_eval_claimtasks.scoring.metrics import Tally, overlap_keys
from lm_eval_claimtasks.scoring.records import Record

MAX_SAMPLES_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Sample:
    """One line of a samples file."""

    record: Record
    image_keys: Sequence[str]


@dataclass(frozen=True)
class Run:
    """One task of one `lm_eval` command."""

    name: str
    spec: TaskSpec
    source: Path
    samples: Sequence[Sample]
    official: bool
    notes: Sequence[str]
    signature: str
    shots: int
    data_folder: Path

    @cached_property
    def records(self) -> list[Record]:
        """Those with a label, so that answering more rows for a submission changes no rank."""
        every = [sample.record for sample in self.samples]
        return [record for record in every if record.claim.label] or every

    @cached_property
    def tally(self) -> Tally:
        return Tally(self.records, self.spec.setting.labels)

    @cached_property
    def metrics(self) -> list[str]:
        """Those that the samples hold all the makings of."""
        logged = self.records[0].overlap
        return [m for m in self.spec.metrics if all(key in logged for key in overlap_keys(m))]

    @cached_property
    def claims_key(self) -> str:
        """Equal for runs on the same claims, whatever their settings."""
        claims = (record.claim for record in self.records)
        return fingerprint(sorted((c.id, c.label or "", c.text) for c in claims))

    def options(self, given: Options) -> Options:
        """The run's own data folder, unless the user names one or it is gone."""
        usable = given.data is None and self.data_folder.is_dir()
        return given.model_copy(update={"data": self.data_folder}) if usable else given


def read_runs(paths: Iterable[Path]) -> list[Run]:
    found: dict[Path, list[Run]] = {}
    for path in paths:
        here = {file.resolve(): _read_results(file) for file in _results_files(path)}
        if not any(here.values()):
            raise ClaimTasksError(f"{path} has none of the pack's tasks.")
        found |= here
    return name_apart([run for runs in found.values() for run in runs])


def read_one(path: Path, task: str | None = None) -> dict[str, Run]:
    """The runs in one place by task. Two runs of a task are refused rather than chosen between."""
    runs = [run for run in read_runs([path]) if task in (None, run.spec.name)]
    if not runs:
        raise ClaimTasksError(f"{path} has no run of {task}.")
    for name, count in Counter(run.spec.name for run in runs).items():
        if count > 1:
            files = first_few([str(run.source) for run in runs if run.spec.name == name])
            raise ClaimTasksError(f"{path} has {count} runs of {name}. Name one file: {files}")
    return {run.spec.name: run for run in runs}


def name_apart(runs: Sequence[Run]) -> list[Run]:
    """Add the least that tells two runs of one task and one model apart."""
    details = (
        lambda run: f"{run.shots}-shot",
        lambda run: run.source.parent.parent.name,
        lambda run: run.source.stem,
        lambda run: str(run.source.parent),
    )
    for detail in details:
        seen: dict[tuple[str, str], set[str]] = {}
        for run in runs:
            seen.setdefault((run.name, run.spec.name), set()).add(detail(run))
        runs = [
            replace(run, name=f"{run.name}, {detail(run)}")
            if len(seen[run.name, run.spec.name]) > 1
            else run
            for run in runs
        ]
    return list(runs)


def short_names(runs: Sequence[Run]) -> list[str]:
    """Each run by what differs between them: the model, the task, or both."""
    if len({run.spec.name for run in runs}) == 1:
        return [run.name for run in runs]
    one_model = len({run.name for run in runs}) == 1
    return [run.spec.name if one_model else f"{run.name} on {run.spec.name}" for run in runs]


def read_samples(path: Path, spec: TaskSpec, folder: Path = Path()) -> list[Sample]:
    """Each reply is parsed again, so that all runs are read by one parser."""
    setting = spec.setting
    keys = [key for metric in spec.metrics for key in overlap_keys(metric)]
    samples, first_filter = [], None
    # Not `splitlines`: replies hold Unicode line separators, which JSON leaves as they are.
    for number, line in enumerate(read_text(path, MAX_SAMPLES_BYTES).split("\n"), 1):
        if not line.strip():
            continue
        logged = parse_json(line, f"{path}, line {number}")
        try:
            first_filter = first_filter or logged.get("filter")
            if logged.get("filter") != first_filter:
                continue
            images = (folder / name for name in logged.get("image_files", ()))
            claim = claim_from_doc(logged["doc"], images)
            record = Record.from_replies(
                claim, [Reply(str(logged["filtered_resps"][0]))], setting.answers
            )
            overlap = {key: float(logged[key]) for key in keys if key in logged}
            samples.append(Sample(replace(record, overlap=overlap), logged["doc"]["images"]))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ClaimTasksError(
                f"{path}, line {number}: not a sample of one of the pack's tasks ({error!r})."
            ) from None
    return samples


def _results_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # The harness names a results file `<stem>_<time>.json`.
    if files := sorted(path.rglob("[!.]*_????-??-??T*.json")):
        return files
    raise ClaimTasksError(f"{path} holds no results file. Give it to lm_eval as --output_path.")


def _read_results(path: Path) -> list[Run]:
    results = read_json(path)
    try:
        configs: Mapping[str, Any] = results["configs"]
        ours = [task for task in configs if "claimtasks" in (configs[task].get("metadata") or {})]
        return [_read_run(path, task, results) for task in ours]
    except (AttributeError, LookupError, TypeError) as error:
        raise ClaimTasksError(f"{path} is not a results file of lm_eval ({error!r}).") from None


def _read_run(path: Path, task: str, results: Mapping[str, Any]) -> Run:
    metadata = results["configs"][task]["metadata"]
    ours = metadata["claimtasks"]
    if ours["format"] > OUTPUT_FORMAT:
        raise ClaimTasksError(f"{path} is from a newer lm-eval-claimtasks. Upgrade to read it.")
    spec = TaskSpec(task, ours["benchmark"], ours["setting"], ours["split"], tuple(ours["metrics"]))
    file = path.with_name(f"samples_{task}_{path.stem.rpartition('_')[2]}.jsonl")
    if not file.exists():
        raise ClaimTasksError(f"{file} is missing. Run lm_eval with --log_samples.")
    samples = read_samples(file, spec)
    expected = results["n-samples"][task]["effective"]
    found = len({sample.record.claim.id for sample in samples})
    if not found == len(samples) == expected:
        raise ClaimTasksError(
            f"{file} has {len(samples):,} lines for {found:,} claims, and the run had "
            f"{expected:,}. It is cut off or was edited."
        )
    return Run(
        ours["model"],
        spec,
        path,
        samples,
        ours["official"],
        ours["notes"],
        metadata["signature"],
        results["n-shot"].get(task) or 0,
        Path(ours["data_folder"]),
    )
