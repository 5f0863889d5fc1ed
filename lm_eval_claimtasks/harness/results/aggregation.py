"""Corpus metrics and their standard errors, in the shape that the harness aggregates."""

from collections.abc import Callable, Sequence
from functools import partial

from lm_eval_claimtasks.scoring.records import Record, scored_among, with_overlap
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer
from lm_eval_claimtasks.tasks.spec import TaskSpec

NOT_AVAILABLE = "N/A"
STDERR = "_stderr"
BYPASS = "bypass"
"""The harness's one metric under `--predict_only`."""


class Item(float):
    """One document's value for every metric. The harness logs 1 or 0, and we read the record."""

    record: Record


class Aggregator:
    """Computes a task's metrics, and a `<metric>_stderr` beside each.

    The harness computes no standard error for a custom metric, but shows a key of that name as one.
    """

    def __init__(
        self, spec: TaskSpec, scorer: TripletScorer | None, more_metrics: Sequence[str] = ()
    ) -> None:
        """`more_metrics` are those that depend on the run, such as the ones of probabilities."""
        self.metrics = (*spec.metrics, *more_metrics)
        self.records: list[Sequence[Record]] = []
        """For each filter, the records of all processes."""
        self._keys = [key for m in self.metrics for key in (m, m + STDERR)] or [BYPASS]
        self._spec, self._scorer = spec, scorer
        self._scored_for: Item | None = None
        self._figures: dict[str, float | None] = {}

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
            for metric, stderr in standard_errors(tally, self.metrics).items():
                self._figures[metric] = tally.statistic(metric).value
                self._figures[metric + STDERR] = stderr
            self._scored_for = items[0]
        figure = self._figures.get(key)
        return NOT_AVAILABLE if figure is None else figure
