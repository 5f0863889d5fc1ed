"""`claimtasks score`: a task's metrics for saved predictions or replies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.predictions import Matched
from lm_eval_claimtasks.analysis.reading.results_files import results_files
from lm_eval_claimtasks.analysis.reading.runs import Run, Sample, expanded_metrics, require_metrics
from lm_eval_claimtasks.analysis.reading.sources import Selection, read_one, require_filter
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.scoring.records import with_overlap
from lm_eval_claimtasks.scoring.statistics.intervals import Estimate, estimate
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors
from lm_eval_claimtasks.tasks.catalog import find_task


@dataclass(frozen=True)
class Scored:
    run: Run
    estimates: dict[str, Estimate]
    standard_errors: dict[str, float | None]
    ignored: Sequence[str]
    """The file's ids that have no gold label."""

    @property
    def notes(self) -> list[str]:
        return [*self.run.notes, *self.run.choices]

    @property
    def remarks(self) -> list[str]:
        return self.run.remarks_for(self.estimates)

    def as_json(self) -> dict[str, object]:
        estimates = self.estimates.items()
        return {
            **{metric: found.value for metric, found in estimates},
            **{f"{metric}_stderr": stderr for metric, stderr in self.standard_errors.items()},
            "intervals": {m: None if e.value is None else (e.low, e.high) for m, e in estimates},
            "clusters": {metric: found.clusters for metric, found in estimates},
            "claims": len(self.run.records),
            "notes": self.notes,
            "remarks": self.remarks,
            "missing_ids": self.run.left_out,
            "ignored_ids": self.ignored,
        }


def score_file(path: Path, selection: Selection, metrics: Sequence[str] = ()) -> Scored:
    """The selection names one task. A run's results are scored on the labels that they hold."""
    (task,) = selection.tasks
    ignored: Sequence[str] = []
    if results_files(path):
        run = read_one(path, selection)[task]
    else:
        spec = find_task(task, selection.include_path)
        matched = Matched.of(path, spec, selection.options, selection.filter)
        run, ignored = _run_of(matched), matched.ignored
    require_filter([run], selection.filter)
    require_metrics(metrics, run.metrics, task)
    shown = expanded_metrics(metrics, run.spec.setting.labels) or run.metrics
    return Scored(run, estimate(run.tally, shown), standard_errors(run.tally, shown), ignored)


def _run_of(matched: Matched) -> Run:
    """With its explanations scored, where the task has triplet metrics."""
    spec, options, logged = matched.spec, matched.options, matched.predictions.logged
    claims, notes = matched.claims, list[str]()
    if spec.setting.explained:
        references = spec.reader(options).references(claims)
        if references.lacks:
            raise ClaimTasksError(f"{spec.name}: {' '.join(references.lacks)}")
        claims, notes = references.claims, list(references.notes)
    run = matched.as_run(claims, logged.control if logged else options.evidence)
    if logged and not logged.records_follow_ups:
        spec = replace(spec, metrics=tuple(m for m in spec.metrics if m != "follow_up_rate"))
    records = with_overlap(run.records, spec.triplet_scorer(options))
    samples = [Sample(record) for record in records]
    return replace(run, spec=spec, samples=samples, notes=[*run.notes, *notes])
