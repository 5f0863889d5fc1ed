"""`claimtasks compare`: paired differences between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.analysis.runs import Run, name_apart, read_one, short_names
from lm_eval_claimtasks.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.scoring.bootstrap import Difference, paired_differences

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Comparison:
    first: Run
    second: Run
    differences: dict[str, Difference]

    @classmethod
    def of(cls, first: Run, second: Run) -> "Comparison":
        if first.claims_key != second.claims_key:
            raise ClaimTasksError(
                f"{first.spec.name} in {first.source} and {second.spec.name} in {second.source} "
                f"are on different claims: {_how_they_differ(first, second)}. A paired test needs "
                "the same data, split and --limit."
            )
        shared = [metric for metric in first.metrics if metric in second.metrics]
        return cls(first, second, paired_differences(first.tally, second.tally, shared))

    @property
    def title(self) -> str:
        return " vs ".join(dict.fromkeys([self.first.spec.name, self.second.spec.name]))

    @property
    def remarks(self) -> list[str]:
        runs = self.first, self.second
        remarks = list(dict.fromkeys(note for run in runs for note in run.notes))
        a, b = (dict(p.split(":", 1) for p in run.signature.split("|") if ":" in p) for run in runs)
        if differing := [key for key in {**a, **b} if a.get(key) != b.get(key)]:
            remarks.append(f"the signatures differ in {', '.join(differing)}")
        return remarks

    @property
    def verdict(self) -> str:
        metric = self.second.spec.primary_metric
        gap = self.differences.get(metric)
        if gap is None or gap.difference is None or gap.p is None:
            return f"{metric} is not available for these claims."
        span = "" if gap.low is None else f"95% interval {gap.low:+.3f} to {gap.high:+.3f}, "
        word = "higher than" if gap.difference > 0 else "lower than"
        relation = word if gap.p < SIGNIFICANCE else "not significantly apart from"
        first, second = short_names([self.first, self.second])
        return (
            f"In {metric}, {second} is {relation} {first}: "
            f"{gap.difference:+.3f} ({span}p = {gap.p:.3g})."
        )


def compare(first: Path, second: Path, tasks: Sequence[str] = ()) -> list[Comparison]:
    """`tasks` is one name for both runs, or one for each. With none, like is paired with like."""
    if len(tasks) > 2:
        raise ClaimTasksError("Give --task once for both runs, or twice: once for each.")
    a = read_one(first, tasks[0] if tasks else None)
    b = read_one(second, tasks[-1] if tasks else None)
    pairs = [(a[task], b[task]) for task in a if task in b]
    if not pairs and len(a) == len(b) == 1:
        pairs = list(zip(a.values(), b.values(), strict=True))
    if not pairs:
        raise ClaimTasksError(
            f"The runs share no task: one has {', '.join(a)}, the other {', '.join(b)}. "
            "Choose two with --task FIRST --task SECOND."
        )
    return [Comparison.of(*name_apart(pair)) for pair in pairs]


def _how_they_differ(first: Run, second: Run) -> str:
    a, b = (
        {r.claim.id: (r.claim.label, r.claim.text) for r in run.records} for run in (first, second)
    )
    parts = {
        "only in the first": sorted(a.keys() - b.keys()),
        "only in the second": sorted(b.keys() - a.keys()),
        "with another text or label": [name for name in a if b.get(name, a[name]) != a[name]],
    }
    return "; ".join(
        f"{len(ids):,} {what} ({first_few(ids)})" for what, ids in parts.items() if ids
    )
