"""`claimtasks submit`: a run's answers as a shared task's file."""

import json
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.files.disk import write_atomically


def write_submission(run: Run, path: Path) -> list[str]:
    """Returns what the user must know before sending the file."""
    if not (form := run.spec.setting.submission):
        raise ClaimTasksError(f"{run.spec.name} is not a task of a shared task.")
    if run.control:
        raise ClaimTasksError(
            f"This run is a control (evidence: {run.control}), so its answers are not those to "
            "the shared task's questions. Submit a run without claimtasks_evidence."
        )
    records = sorted((sample.record for sample in run.samples), key=lambda record: record.claim.id)
    # An empty label counts as wrong. A row left out would be dropped from the official F1.
    rows = [{form.id_field: r.claim.id, form.label_field: r.prediction or ""} for r in records]
    write_atomically(path, json.dumps(rows, indent=2) + "\n")
    remarks = [f"Wrote {len(rows):,} rows to {path}.", *run.remarks_for(metrics=())]
    if unanswered := [record.claim.id for record in records if record.prediction is None]:
        remarks.append(
            f"{len(unanswered):,} unanswered, left with an empty label: {first_few(unanswered, 10)}"
        )
    if run.marks:
        remarks.append(f"About the run: {'; '.join(run.marks)}.")
    if run.spec.split == "test" and all(record.claim.label for record in records):
        remarks.append(f"It has labelled rows only. For all rows: {flag('include_unlabelled')}")
    return remarks
