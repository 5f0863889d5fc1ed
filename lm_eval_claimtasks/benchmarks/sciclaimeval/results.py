"""The organisers' results file: the test labels, and every published run's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.benchmarks.sciclaimeval.records import (
    CHOICES,
    VERDICTS,
    PublishedRun,
    Sample,
    parse,
    parse_rows,
)
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import read_json
from lm_eval_claimtasks.files.downloads import GitHubFile
from lm_eval_claimtasks.fingerprints import fingerprint

RESULTS_FILE = (
    "sciclaimeval/complete_run_results.json",
    GitHubFile(
        "SciClaimEval/sciclaimeval.github.io",
        "3a97f6eb4af63702fab65e2cc3a8b2d55490bd48",
        "assets/complete_run_results.json",
    ),
)
LABELS = {1: VERDICTS, 2: CHOICES}
# The file's own checksum is not published, so the 906 labels of subtask 1 vouch for it.
_OFFICIAL_LABELS = "ccd8ebf693f42082"


def are_official(samples: Sequence[Sample]) -> bool:
    labels = sorted((sample.id, sample.label) for sample in samples if sample.label)
    return fingerprint(labels) == _OFFICIAL_LABELS


@dataclass(frozen=True)
class Results:
    path: Path
    tasks: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Results":
        content = read_json(path)
        tasks = content.get("tasks") if isinstance(content, dict) else None
        if not isinstance(tasks, dict) or not all(isinstance(t, dict) for t in tasks.values()):
            raise ClaimTasksError(f"{path} is not the organisers' results file: it has no tasks.")
        return cls(path, tasks)

    def samples(self, subtask: int) -> list[Sample]:
        if str(subtask) not in self.tasks:
            return []
        content = self.tasks[str(subtask)].get("samples")
        return parse_rows(Sample, content, self.path, LABELS[subtask])

    def runs(self, subtask: int) -> list[tuple[PublishedRun, dict[str, str]]]:
        """Each run, with its label for each id that it answered, stray labels included."""
        task = self.tasks.get(str(subtask), {})
        ids = [sample.id for sample in self.samples(subtask)]
        runs = []
        for content in task.get("runs", []):
            run = parse(PublishedRun, content, self.path)
            try:
                coded = zip(ids, run.preds, strict=True)
                runs.append((run, {i: task["labels"][int(c, 36)] for i, c in coded if c != "-"}))
            except (LookupError, ValueError):
                raise ClaimTasksError(
                    f"{self.path}: the predictions of {run.file} do not fit the samples."
                ) from None
        return runs
