"""The organisers' results file: the test labels, and every published run's predictions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.benchmarks.sciclaimeval.release_rows import (
    CHOICES,
    VERDICTS,
    ListedRun,
    ListedSample,
    parse,
    parse_rows,
)
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.readers import PublishedRun
from lm_eval_claimtasks.files.disk import read_json
from lm_eval_claimtasks.files.downloads import GitHubChecksums, GitHubFile
from lm_eval_claimtasks.files.once import until_changed

RESULTS_FILE = (
    "sciclaimeval/complete_run_results.json",
    GitHubFile(
        "SciClaimEval/sciclaimeval.github.io",
        "3a97f6eb4af63702fab65e2cc3a8b2d55490bd48",
        "assets/complete_run_results.json",
    ),
)
RESULTS_CHECKSUMS = (
    f"sciclaimeval/checksums/{RESULTS_FILE[1].revision}.json",
    GitHubChecksums(*astuple(RESULTS_FILE[1])),
)
LABELS = {1: VERDICTS, 2: CHOICES}
# The file's own checksum is not published, so it is recognised by digests of subtask 1.
_OFFICIAL_LABELS = "ccd8ebf693f42082"
_OFFICIAL_SAMPLES = "c79992992dc7b779"
_NAME_WIDTH = 56


def are_official(samples: Sequence[ListedSample]) -> bool:
    labels = sorted((sample.id, sample.label) for sample in samples if sample.label)
    return fingerprint(labels) == _OFFICIAL_LABELS


@dataclass(frozen=True)
class OrganisersResults:
    path: Path
    tasks: dict[str, Any]
    _samples: dict[int, list[ListedSample]] = field(default_factory=dict)

    def samples(self, subtask: int) -> list[ListedSample]:
        if subtask not in self._samples and str(subtask) in self.tasks:
            content = self.tasks[str(subtask)].get("samples")
            self._samples[subtask] = parse_rows(ListedSample, content, self.path, LABELS[subtask])
        return self._samples.get(subtask, [])

    @property
    def has_known_samples(self) -> bool:
        """Whether every field of subtask 1 that affects a score has its official value."""
        values = ((s.id, s.label, s.pair, s.use_context, s.evi_type) for s in self.samples(1))
        return fingerprint(sorted(values)) == _OFFICIAL_SAMPLES

    def published(self, subtask: int, formats: set[str]) -> list[PublishedRun]:
        """The runs that have answers and were given evidence only in these formats."""
        runs = [
            (run, labels)
            for run, labels in self.runs(subtask)
            if run.formats
            and formats.issuperset(map(str.lower, run.formats))
            and not set(LABELS[subtask]).isdisjoint(labels.values())
        ]
        names = [_short_name(run) for run, _ in runs]
        copies: Counter[str] = Counter()
        published = []
        for name, (run, labels) in zip(names, runs, strict=True):
            copies[name] += 1
            number = f" #{copies[name]}" if names.count(name) > 1 else ""
            published.append(PublishedRun(name + number, run.team == "baseline", labels))
        return published

    def runs(self, subtask: int) -> list[tuple[ListedRun, dict[str, str]]]:
        """Each run, with its label for each id that it answered, stray labels included."""
        task = self.tasks.get(str(subtask), {})
        ids = [sample.id for sample in self.samples(subtask)]
        runs = []
        for content in task.get("runs", []):
            run = parse(ListedRun, content, self.path)
            try:
                coded = zip(ids, run.preds, strict=True)
                runs.append((run, {i: task["labels"][int(c, 36)] for i, c in coded if c != "-"}))
            except (LookupError, ValueError):
                raise ClaimTasksError(
                    f"{self.path}: the predictions of {run.file} do not fit the samples."
                ) from None
        return runs


@until_changed
def read_results(path: Path) -> OrganisersResults:
    content = read_json(path)
    tasks = content.get("tasks") if isinstance(content, dict) else None
    if not isinstance(tasks, dict) or not all(isinstance(t, dict) for t in tasks.values()):
        raise ClaimTasksError(f"{path} is not the organisers' results file: it has no tasks.")
    return OrganisersResults(path, tasks)


def _short_name(run: ListedRun) -> str:
    """Some teams describe their whole method in its name."""
    name = " ".join(f"{run.team}: {run.method_name or run.file.removesuffix('.json')}".split())
    return name if len(name) <= _NAME_WIDTH else f"{name[: _NAME_WIDTH - 1].rstrip()}…"
