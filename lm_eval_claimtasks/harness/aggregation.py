"""Corpus metrics and their standard errors, in the shape that the harness aggregates."""

from collections.abc import Callable, Sequence
from functools import partial

from lm_eval_claimtasks.scoring.bootstrap import Estimate, estimate
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.overlap import TripletScorer
from lm_eval_claimtasks.scoring.records import Record, with_overlap

NOT_AVAILABLE = "N/A"
STDERR = "_stderr"


class Item(float):
    """What one document hands to every metric: 1 or 0 in a log, and its whole record to us."""

    record: Record


class Aggregator:
    """The harness gives a custom metric no standard error, but shows `<metric>_stderr` as one."""

    def __init__(
        self, metrics: Sequence[str], labels: Sequence[str], scorer: TripletScorer | None
    ) -> None:
        self.records: Sequence[Record] = ()
        self._keys = [key for metric in metrics for key in (metric, metric + STDERR)]
        self._metrics, self._labels, self._scorer = metrics, labels, scorer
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
        if items[0] is not self._scored_for or len(items) != len(self.records):
            self.records = with_overlap([item.record for item in items], self._scorer)
            self._estimates = estimate(Tally(self.records, self._labels), self._metrics)
            self._scored_for = items[0]
        found = self._estimates[key.removesuffix(STDERR)]
        number = found.stderr if key.endswith(STDERR) else found.value
        return NOT_AVAILABLE if number is None else number
