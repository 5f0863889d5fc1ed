"""Every metric, as a function of counts that add up over clusters.

A resample of clusters is then one matrix product, and a point estimate is its special case.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.records import FOLLOW_UP, Record
from lm_eval_claimtasks.scoring.triplets.overlap import TRIPLET_METRICS

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

_LABEL_METRICS = ("acc", "parse_rate", "macro_f1", "pair_acc", "cut_off_rate", "follow_up_rate")


@dataclass(frozen=True)
class Statistic:
    counts: Floats
    """One row a cluster."""
    of_totals: Callable[[Floats], Floats]
    """The metric for each row of summed counts; NaN where it is undefined."""

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.counts.sum(axis=0, keepdims=True))

    @cached_property
    def value(self) -> float:
        return float(self.of_totals(self.total)[0])

    @property
    def present(self) -> Mask:
        """The clusters that the metric rests on."""
        return np.asarray(self.counts.any(axis=1))


def metric_names(own: OwnMetrics) -> dict[str, tuple[str, str | None]]:
    """Every name that a setting may list, with its plain metric and its slice."""
    plain = (*_LABEL_METRICS, *own.f1, *own.rates)
    sliced = {f"{name}_{part}": (name, part) for name in plain for part in own.slices}
    return {**{name: (name, None) for name in (*plain, *TRIPLET_METRICS)}, **sliced}


def higher_is_better(metric: str, own: OwnMetrics) -> bool | None:
    """None where neither end is better."""
    name, _ = metric_names(own)[metric]
    if name in own.rates:
        return None
    return name not in ("cut_off_rate", "follow_up_rate")


def overlap_keys(metric: str) -> tuple[str, ...]:
    """The per-claim triplet scores that a metric is made from."""
    if metric == "bertscore_all_pairs":
        return "bertscore_pair_sum", "bertscore_pair_count"
    return (metric,) if metric in TRIPLET_METRICS else ()


class Tally:
    """The records of one run."""

    def __init__(self, records: Sequence[Record], labels: Sequence[str], own: OwnMetrics) -> None:
        # Sorted, so that neither the order of documents nor their split over ranks moves a figure.
        self.records = sorted(records, key=lambda record: record.claim.id)
        self._labels, self._own = labels, own
        code: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
        self._gold = np.array([code.get(r.claim.label, -1) for r in self.records])
        self._predicted = np.array([code.get(r.prediction, -1) for r in self.records])
        self._correct = (self._gold >= 0) & (self._gold == self._predicted)
        names = np.array([record.claim.cluster for record in self.records])
        self._cluster = np.unique(names, return_inverse=True)[1]

    def statistic(self, metric: str) -> Statistic:
        name, part = metric_names(self._own)[metric]
        rows = self._slice(part)
        labelled, answered = rows & (self._gold >= 0), rows & (self._predicted >= 0)
        match name:
            case "acc":
                return self._ratio(labelled & self._correct, labelled)
            case "parse_rate":
                return self._ratio(answered, rows)
            case "cut_off_rate":
                told = [[each for each in r.replies if each.finish_reason] for r in self.records]
                cut_off = [sum(each.cut_off for each in replies) for replies in told]
                return self._ratio(rows * cut_off, rows * [*map(len, told)])
            case "follow_up_rate":
                followed = [record.label_source == FOLLOW_UP for record in self.records]
                return self._ratio(rows & followed, rows)
            case _ if name in self._own.rates:
                chosen = self._predicted == self._labels.index(self._own.rates[name])
                return self._ratio(rows & chosen, answered)
            case "macro_f1":
                return self._f1(labelled, range(len(self._labels)))
            case _ if name in self._own.f1:
                return self._f1(labelled, [self._labels.index(self._own.f1[name])])
            case "pair_acc":
                counted = (self._partner >= 0) & labelled & labelled[self._partner]
                return self._ratio(counted & self._correct & self._correct[self._partner], counted)
            case "bertscore_all_pairs":
                total, count = (self._overlap(key) for key in overlap_keys(name))
                return self._ratio(total * rows, count * rows)
            case _:
                return self._ratio(self._overlap(name) * rows, rows)

    def _slice(self, part: str | None) -> Mask:
        if part is None:
            return np.ones(len(self.records), dtype=bool)
        facet, values = self._own.slices[part]
        return np.array(
            [any(v in values for v in r.claim.facets.get(facet, ())) for r in self.records]
        )

    @cached_property
    def _partner(self) -> NDArray[np.int64]:
        """For the first half of each complete pair, where its second half is; else -1."""
        halves = defaultdict(list)
        for index, record in enumerate(self.records):
            if record.claim.pair is not None:
                halves[record.claim.pair].append(index)
        partner = np.full(len(self.records), -1)
        for first, *others in halves.values():
            if len(others) == 1:
                partner[first] = others[0]
        return partner

    def _overlap(self, key: str) -> Floats:
        return np.array([record.overlap[key] for record in self.records], dtype=float)

    def _by_cluster(self, columns: Sequence[ArrayLike]) -> Floats:
        return np.stack([np.bincount(self._cluster, weights=column) for column in columns], axis=1)

    def _ratio(self, numerator: ArrayLike, denominator: ArrayLike) -> Statistic:
        return Statistic(self._by_cluster([numerator, denominator]), _quotient)

    def _f1(self, rows: Mask, classes: Sequence[int]) -> Statistic:
        columns: list[ArrayLike] = []
        for label in classes:
            gold, predicted = rows & (self._gold == label), rows & (self._predicted == label)
            columns += [2.0 * (gold & predicted), 1.0 * gold + predicted]
        return Statistic(self._by_cluster(columns), _mean_f1)


def _quotient(totals: Floats) -> Floats:
    return totals[:, 0] / np.where(totals[:, 1] > 0, totals[:, 1], np.nan)


def _mean_f1(totals: Floats) -> Floats:
    """A class that never occurs scores 0, as with scikit-learn's `zero_division=0`."""
    hits, occurrences = totals[:, 0::2], totals[:, 1::2]
    f1 = (hits / np.maximum(occurrences, 1)).mean(axis=1)
    return np.where(occurrences.any(axis=1), f1, np.nan)
