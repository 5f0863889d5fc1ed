"""Corpus metrics and their standard errors, in the shape that the harness aggregates."""

from collections.abc import Callable, Sequence
from functools import partial

from lm_eval_claimtasks.scoring.records import Record, scored_among, with_overlap
from lm_eval_claimtasks.scoring.statistics.bootstrap import Estimate, estimate
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer
from lm_eval_claimtasks.tasks.spec import TaskSpec

NOT_AVAILABLE = "N/A"
STDERR = "_stderr"
BYPASS = "bypass"
"""The harness's one metric under `--predict_only`."""


class Item(float):
    """What one document hands to every metric: 1 or 0 in a log, and its whole record to us."""

    record: Record


class Aggregator:
    """The harness gives a custom metric no standard error, but shows `<metric>_stderr` as one."""

    def __init__(self, spec: TaskSpec, scorer: TripletScorer | None) -> None:
        self.records: list[Sequence[Record]] = []
        """Of all processes, for each filter in turn."""
        self._keys = [key for m in spec.metrics for key in (m, m + STDERR)] or [BYPASS]
        self._spec, self._scorer = spec, scorer
        self._scored_for: Item | None = None
        self._estimates: dict[str, Estimate] = {}

    def items(self, record: Record) -> dict[str, Item]:
        item = Item(record.correct)
        item.record = record
        return dict.fromkeys(self._keys, item)

    def functions(self) -> dict[str, Callable[[Sequence[Item]], float | str]]:
        return {key: partial(self._aggregate, key) for key in self._keys}

    def _aggregate(self, key: str, items: Sequence[Item]) -> float | str:
        # Every metric of one filter gets the same items, so all are computed at the first call.
        if items[0] is not self._scored_for or len(items) != len(self.records[-1]):
            self.records.append(with_overlap([item.record for item in items], self._scorer))
            tally = self._spec.tally(scored_among(self.records[-1]))
            self._estimates = estimate(tally, self._spec.metrics)
            self._scored_for = items[0]
        if key == BYPASS:
            return NOT_AVAILABLE
        found = self._estimates[key.removesuffix(STDERR)]
        number = found.stderr if key.endswith(STDERR) else found.value
        return NOT_AVAILABLE if number is None else number
