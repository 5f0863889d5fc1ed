"""`claimtasks compare`: paired differences between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lm_eval_claimtasks.analysis.reading.runs import Run, name_apart, remarks_on, short_names
from lm_eval_claimtasks.analysis.reading.sources import (
    Selection,
    is_predictions_file,
    read_one,
    require_filter,
)
from lm_eval_claimtasks.analysis.rendering.wording import difference
from lm_eval_claimtasks.core.asked import signature_parts
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few
from lm_eval_claimtasks.scoring.statistics.bootstrap import (
    SIGNIFICANCE,
    Difference,
    paired_differences,
)


@dataclass(frozen=True)
class Comparison:
    first: Run
    second: Run
    names: Sequence[str]
    differences: dict[str, Difference]

    @classmethod
    def of(cls, first: Run, second: Run, names: Sequence[str] | None = None) -> "Comparison":
        if first.claims_key != second.claims_key:
            raise ClaimTasksError(
                f"{first.spec.name} in {first.source} and {second.spec.name} in {second.source} "
                f"are on different claims: {_how_they_differ(first, second)}. A paired test needs "
                "the same data, split and --limit."
            )
        shared = [metric for metric in first.metrics if metric in second.metrics]
        differences = paired_differences(first.tally, second.tally, shared)
        return cls(first, second, names or short_names([first, second]), differences)

    @property
    def title(self) -> str:
        return " vs ".join(dict.fromkeys([self.first.spec.name, self.second.spec.name]))

    @property
    def differing(self) -> list[str]:
        """The parts of the signatures that differ. A submission has none to compare."""
        a, b = signature_parts(self.first.signature), signature_parts(self.second.signature)
        return [key for key in {**a, **b} if a.get(key) != b.get(key)] if a and b else []

    @property
    def signature_note(self) -> str | None:
        if self.first.submission or self.second.submission:
            return "A submission does not say what its model was given."
        return f"The signatures differ in {', '.join(self.differing)}." if self.differing else None

    @property
    def shared_marks(self) -> list[str]:
        return [mark for mark in self.first.marks if mark in self.second.marks]

    @property
    def remarks(self) -> list[str]:
        runs, shared = (self.first, self.second), self.shared_marks
        own = ([mark for mark in run.marks if mark not in shared] for run in runs)
        marked = zip(self.names, own, strict=True)
        return [*(f"{name}: {'; '.join(m)}." for name, m in marked if m), *remarks_on(runs)]

    @property
    def verdict(self) -> str:
        metric = self.second.spec.primary_metric
        gap = self.differences.get(metric)
        if gap is None or gap.difference is None or gap.p is None:
            said = f"{metric} is not available for these claims."
        else:
            word = "higher than" if gap.difference > 0 else "lower than"
            relation = word if gap.p < SIGNIFICANCE else "not significantly apart from"
            first, second = self.names
            said = f"In {metric}, {second} is {relation} {first}: {difference(gap)}."
        return " ".join(filter(None, [said, self.signature_note]))


def compare(
    first: Path, second: Path, selection: Selection, filters: Sequence[str] = ()
) -> list[Comparison]:
    """Tasks and filters are named once for both runs, or once for each."""
    tasks = selection.tasks
    if len(tasks) > 2 or len(filters) > 2:
        raise ClaimTasksError("Give --task or --filter once for both runs, or once for each.")
    names: Sequence[str | None] = [*filters] or [None]
    sides = [
        (first, replace(selection, tasks=tasks[:1], filter=names[0])),
        (second, replace(selection, tasks=tasks[-1:], filter=names[-1])),
    ]
    # A file of predictions is read last, as it takes its task from the other run.
    step = -1 if is_predictions_file(first) else 1
    leading, following = sides[::step]
    earlier = read_one(*leading)
    a, b = (earlier, read_one(*following, beside=[*earlier.values()]))[::step]
    for name in filters:
        require_filter([*a.values(), *b.values()], name)
    pairs = [(a[task], b[task]) for task in a if task in b]
    if not pairs and len(a) == len(b) == 1:
        pairs = list(zip(a.values(), b.values(), strict=True))
    if not pairs:
        raise ClaimTasksError(
            f"The runs share no task: one has {', '.join(a)}, the other {', '.join(b)}. "
            "Choose two with --task FIRST --task SECOND."
        )
    return [Comparison.of(one, other) for one, other in map(name_apart, pairs)]


def _how_they_differ(first: Run, second: Run) -> str:
    a, b = first.claim_facts, second.claim_facts
    if a == b:
        labels = (", ".join(run.spec.setting.labels) for run in (first, second))
        return "one chose among {} and the other among {}".format(*labels)
    parts = {
        "only in the first": sorted(a.keys() - b.keys()),
        "only in the second": sorted(b.keys() - a.keys()),
        "with another text, label, cluster or pair": [
            name for name in a if b.get(name, a[name]) != a[name]
        ],
    }
    return "; ".join(
        f"{len(ids):,} {what} ({first_few(ids)})" for what, ids in parts.items() if ids
    )
