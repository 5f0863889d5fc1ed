"""What `score` and `audit` show."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.rendering.wording import number, span

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.audit import Audit
    from lm_eval_claimtasks.analysis.score import Scored


def scores_table(scored: "Scored") -> Table:
    run = scored.run
    rows = [
        [
            metric,
            number(found.value),
            number(scored.standard_errors[metric]),
            span(found.low, found.high),
            f"{found.clusters:,}",
        ]
        for metric, found in scored.estimates.items()
    ]
    about = "; ".join(scored.notes) or f"{len(run.records):,} claims"
    header = ["Metric", "Value", "Stderr", "95% interval", "Clusters"]
    return Table(f"{run.spec.name} ({about})", header, rows, scored.remarks)


def audit_table(audits: Mapping[str, "Audit"]) -> Table:
    header = ["Benchmark", "Trained on", "Tested on", "Blind acc", "Stderr", "Macro-F1", "Majority"]
    rows = [
        [f"{name} ({a.data})", f"{a.trained_on:,}", f"{a.tested_on:,}"]
        + [number(v) for v in (a.blind_acc, a.blind_acc_stderr, a.blind_macro_f1, a.majority_acc)]
        for name, a in audits.items()
    ]
    cues = [
        f"Strongest cues for {label} in {name}: {', '.join(map(repr, words)) or 'none'}"
        for name, audit in audits.items()
        for label, words in audit.cues.items()
    ]
    return Table(
        "A classifier that reads the claim and never the evidence", header, rows, ["", *cues]
    )
