"""`claimtasks compare`: paired differences between two runs, on the claims that they share."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.analysis.pairing import common_ids, obstacle_to_pairing
from lm_eval_claimtasks.analysis.reading.runs import (
    Run,
    alike_in_probabilities,
    expanded_metrics,
    name_apart,
    remarks_on,
    require_metrics,
    short_names,
)
from lm_eval_claimtasks.analysis.reading.sources import (
    Selection,
    is_predictions_file,
    read_one,
    require_filter,
)
from lm_eval_claimtasks.analysis.rendering.wording import counted, difference, points
from lm_eval_claimtasks.core.asked import signature_parts
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.scoring.statistics.differences import (
    MIN_CLUSTERS,
    Difference,
    paired_differences,
)

_CLAIM_DIGESTS = ("claims", "data", "images", "prompt")
"""The parts of a signature that differ whenever the claims or their evidence do."""


@dataclass(frozen=True)
class Comparison:
    first: Run
    second: Run
    """Both on their common claims alone."""
    names: Sequence[str]
    differences: dict[str, Difference]
    metric: str
    """The one that the verdict is on."""
    sizes: tuple[int, int]
    """How many claims each run had answered."""

    @classmethod
    def of(
        cls,
        first: Run,
        second: Run,
        names: Sequence[str] | None = None,
        metrics: Sequence[str] = (),
    ) -> "Comparison":
        """On the main metrics that both have, unless some are named."""
        if obstacle := obstacle_to_pairing(first, second):
            raise ClaimTasksError(
                f"{first.spec.name} in {first.source} and {second.spec.name} in {second.source} "
                f"are on different claims: {obstacle}. A paired test needs the same data and split."
            )
        first, second = first.answered(), second.answered()
        sizes, ids = (len(first.records), len(second.records)), common_ids(first, second)
        first, second = alike_in_probabilities([first.only(ids), second.only(ids)])
        metrics = expanded_metrics(metrics, first.spec.setting.labels)
        shared = [m for m in metrics or first.main_metrics if _both_have(m, first, second)]
        return cls(
            first=first,
            second=second,
            names=names or short_names([first, second]),
            differences=paired_differences(first.tally, second.tally, shared),
            metric=metrics[0] if metrics else second.spec.primary_metric,
            sizes=sizes,
        )

    @property
    def title(self) -> str:
        return " vs ".join(dict.fromkeys([self.first.spec.name, self.second.spec.name]))

    @property
    def claims(self) -> int:
        return len(self.first.records)

    @property
    def is_on_all_claims(self) -> bool:
        return self.sizes == (self.claims, self.claims)

    @property
    def fixed(self) -> int:
        """How many claims the first run got wrong and the second right."""
        return _right_only_in(self.second, self.first)

    @property
    def broken(self) -> int:
        return _right_only_in(self.first, self.second)

    @property
    def shared_marks(self) -> list[str]:
        return [mark for mark in self.first.marks if mark in self.second.marks]

    @property
    def remarks(self) -> list[str]:
        first, second = self._names_in_sentences
        remarks = []
        if not self.is_on_all_claims:
            remarks.append(
                f"Compared on the {counted(self.claims, 'claim')} that the runs have in common: "
                f"{first} has {self.sizes[0]:,} and {second} has {self.sizes[1]:,}."
            )
        remarks.append(
            f"From {first} to {second}: {self.fixed:,} fixed and {self.broken:,} broken, "
            f"of {counted(self.claims, 'claim')}."
        )
        for name, run in zip((first, second), (self.first, self.second), strict=True):
            said_already = {*self.shared_marks, *run.details}
            if own := [mark for mark in run.marks if mark not in said_already]:
                remarks.append(f"{name}: {'; '.join(own)}.")
        return [*remarks, *remarks_on([self.first, self.second], self.differences)]

    @property
    def verdict(self) -> str:
        return " ".join([*self._on_the_gap(), *self._on_the_signatures()])

    def claims_needed(self, metric: str) -> int | None:
        """How many claims would make the observed gap significant, to two digits.

        None if it already is, if there is no gap, or if there are too few clusters to tell.
        """
        if (growth := self.differences[metric].growth_needed()) is None:
            return None
        needed = math.ceil(self.claims * growth)
        return max(self.claims + 1, round(needed, 2 - len(str(needed))))

    def as_json(self) -> dict[str, dict[str, Any]]:
        found = {
            metric: asdict(gap)
            | {"claims": self.claims, "claims_needed": self.claims_needed(metric)}
            for metric, gap in self.differences.items()
        }
        if "acc" in found:
            found["acc"] |= {"fixed": self.fixed, "broken": self.broken}
        return found

    @property
    def _names_in_sentences(self) -> list[str]:
        return [f'"{name}"' if ", " in name else name for name in self.names]

    def _on_the_gap(self) -> list[str]:
        gap, (first, second) = self.differences.get(self.metric), self._names_in_sentences
        if gap is None or gap.difference is None:
            return [f"{self.metric} is not available for these claims."]
        if gap.has_too_few_clusters:
            return [
                f"In {self.metric}, {second} minus {first} is {points(gap.difference)} points, on "
                f"{counted(gap.clusters, 'cluster')}: too few to tell. A test needs {MIN_CLUSTERS}."
            ]
        if gap.is_significant:
            relation = "higher" if gap.difference > 0 else "lower"
            return [f"In {self.metric}, {second} is {relation} than {first}: {difference(gap)}."]
        return [
            f"In {self.metric}, {second} is not significantly different from {first}: "
            f"{difference(gap)}.",
            self._on_claims_needed(),
        ]

    def _on_claims_needed(self) -> str:
        if (needed := self.claims_needed(self.metric)) is None:
            return "The scores are equal, so there is no gap to detect."
        size = max(self.first.size, self.second.size)
        said = f"Detecting a gap of this size needs about {needed:,} claims"
        if needed > size:
            return f"{said}, so the split has too few ({size:,})."
        return f"{said}; the split has {size:,}."

    def _on_the_signatures(self) -> list[str]:
        if self.first.submission or self.second.submission:
            return ["A submission does not say what its model was given."]
        a, b = signature_parts(self.first.signature), signature_parts(self.second.signature)
        if not (a and b):
            return []
        differing = [key for key in a | b if a.get(key) != b.get(key)]
        if not self.is_on_all_claims or self.first.control != self.second.control:
            differing = [key for key in differing if key not in _CLAIM_DIGESTS]
        said = []
        if differing:
            said.append(f"The signatures differ in {', '.join(differing)}.")
        if "version" in differing:
            said.append(
                f"The runs have different task versions, {a.get('version')} and "
                f"{b.get('version')}. Each keeps the labels that its version read, so a gap may "
                "come from the reading of replies and not from the models."
            )
        return said


def compare(
    first: Path,
    second: Path,
    selection: Selection,
    filters: Sequence[str] = (),
    metrics: Sequence[str] = (),
) -> list[Comparison]:
    """Tasks and filters are named once for both runs, or once for each."""
    a, b = _read_both(first, second, selection, filters)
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
    available = [m for one, other in pairs for m in one.metrics if _both_have(m, one, other)]
    require_metrics(metrics, available, "this pair of runs")
    return [Comparison.of(one, other, metrics=metrics) for one, other in map(name_apart, pairs)]


def _read_both(
    first: Path, second: Path, selection: Selection, filters: Sequence[str]
) -> tuple[dict[str, Run], dict[str, Run]]:
    """Each side's runs by task."""
    if len(selection.tasks) > 2 or len(filters) > 2:
        raise ClaimTasksError("Give --task or --filter once for both runs, or once for each.")
    for_first = replace(selection, tasks=selection.tasks[:1])
    for_second = replace(selection, tasks=selection.tasks[-1:])
    if filters:
        for_first = replace(for_first, filter=filters[0])
        for_second = replace(for_second, filter=filters[-1])
    # A file of predictions is read last, as it takes its task from the other run.
    if is_predictions_file(first):
        b = read_one(second, for_second)
        a = read_one(first, for_first, beside=list(b.values()))
    else:
        a = read_one(first, for_first)
        b = read_one(second, for_second, beside=list(a.values()))
    return a, b


def _both_have(metric: str, first: Run, second: Run) -> bool:
    return metric in first.metrics and metric in second.metrics


def _right_only_in(run: Run, other: Run) -> int:
    return sum(r.correct and not other.by_id[r.claim.id].correct for r in run.records)
