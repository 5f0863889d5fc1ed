"""`claimtasks score`: a task's metrics for saved predictions or replies."""

from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.predictions import Matched
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.records import with_overlap
from lm_eval_claimtasks.scoring.statistics.bootstrap import Estimate, estimate
from lm_eval_claimtasks.tasks.spec import TaskSpec


@dataclass(frozen=True)
class Scored:
    estimates: dict[str, Estimate]
    matched: Matched
    notes: list[str]
    remarks: list[str]

    def as_json(self) -> dict[str, object]:
        return {
            **{metric: found.value for metric, found in self.estimates.items()},
            **{f"{metric}_stderr": found.stderr for metric, found in self.estimates.items()},
            "intervals": {metric: found.interval() for metric, found in self.estimates.items()},
            "claims": len(self.matched.claims),
            "notes": self.notes,
            "remarks": self.remarks,
            "missing_ids": self.matched.missing,
            "ignored_ids": self.matched.ignored,
        }


def score_file(spec: TaskSpec, path: Path, options: Options, filter_name: str | None) -> Scored:
    matched = Matched.of(path, spec, options, filter_name)
    spec, claims = matched.spec, matched.claims
    notes, remarks = matched.split.describe(len(claims)), matched.remarks
    if spec.setting.explained:
        references = spec.reader(options).references(claims)
        if references.lacks:
            raise ClaimTasksError(f"{spec.name}: {' '.join(references.lacks)}")
        claims, notes = references.claims, [*notes, *references.notes]
    records = matched.predictions.on(claims)
    tally = spec.tally(with_overlap(records, spec.triplet_scorer(options)))
    logged = matched.predictions.logged
    if filter_name and not (logged and logged.filter == filter_name):
        raise ClaimTasksError(f"{path} has no filter {filter_name}.")
    if logged:
        notes, remarks = [*notes, *logged.choices], [*logged.remarks, *remarks]
    return Scored(estimate(tally, spec.metrics), matched, notes, remarks)
