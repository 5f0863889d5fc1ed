"""Every metric's name, and how it is counted from a run's records."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.probabilities import PROBABILITY_METRICS, Probabilities
from lm_eval_claimtasks.scoring.records import FOLLOW_UP, Record
from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Integers, Mask, Statistic
from lm_eval_claimtasks.scoring.triplets.overlap import TRIPLET_METRICS

_COMMON_METRICS = ("acc", "parse_rate", "macro_f1", "pair_acc", "cut_off_rate", "follow_up_rate")
LABEL_METRIC_KINDS = ("precision", "recall", "f1")
_LOWER_IS_BETTER = ("cut_off_rate", "follow_up_rate", "brier", "ece")


@cache
def label_metrics(labels: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    """By a name such as `recall_not_enough_info`, the kind of metric and its label."""
    endings = [re.sub(r"\W+", "_", label.lower()).strip("_") for label in labels]
    if len(set(endings)) < len(labels):
        endings = list(labels)
    return {
        f"{kind}_{ending}": (kind, label)
        for label, ending in zip(labels, endings, strict=True)
        for kind in LABEL_METRIC_KINDS
    }


def metric_names(own: OwnMetrics, labels: Sequence[str] = ()) -> dict[str, tuple[str, str | None]]:
    """Every name that a task may list, with its plain metric and its slice."""
    plain = (*_COMMON_METRICS, *own.f1, *own.rates)
    whole = (*plain, *TRIPLET_METRICS, *label_metrics(tuple(labels)))
    sliced = {f"{name}_{part}": (name, part) for name in plain for part in own.slices}
    return {**{name: (name, None) for name in whole}, **sliced}


def higher_is_better(metric: str, own: OwnMetrics) -> bool | None:
    """None where neither end is better."""
    name, _ = metric_names(own).get(metric, (metric, None))
    if name in own.rates:
        return None
    return name not in _LOWER_IS_BETTER


def overlap_keys(metric: str) -> tuple[str, ...]:
    """The per-claim triplet scores that a metric is made from."""
    if metric == "bertscore_all_pairs":
        return "bertscore_pair_sum", "bertscore_pair_count"
    return (metric,) if metric in TRIPLET_METRICS else ()


class Tally:
    """The records of one run, as arrays from which each metric is counted."""

    def __init__(self, records: Sequence[Record], labels: Sequence[str], own: OwnMetrics) -> None:
        # Sorted, so that neither the order of documents nor their split over ranks moves a figure.
        self.records = sorted(records, key=lambda record: record.claim.id)
        self._labels, self._own = tuple(labels), own
        self._names = metric_names(own)
        code: dict[str | None, int] = {label: index for index, label in enumerate(labels)}
        self._gold = np.array([code.get(r.claim.label, -1) for r in self.records])
        self._predicted = np.array([code.get(r.prediction, -1) for r in self.records])
        self._correct = (self._gold >= 0) & (self._gold == self._predicted)
        names = np.array([record.claim.cluster for record in self.records])
        self._cluster = np.unique(names, return_inverse=True)[1]

    @cached_property
    def probabilities(self) -> Probabilities:
        return Probabilities(self.records, self._labels, self._gold)

    def statistic(self, metric: str) -> Statistic:
        name, part = self._names.get(metric, (metric, None))
        rows = self._slice(part)
        labelled, answered = rows & (self._gold >= 0), rows & (self._predicted >= 0)
        match name:
            case "acc":
                return self._share(self._correct, labelled)
            case "parse_rate":
                return self._share(answered, rows)
            case "cut_off_rate":
                return self._cut_off_rate(rows)
            case "follow_up_rate":
                return self._share([r.label_source == FOLLOW_UP for r in self.records], rows)
            case "macro_f1":
                return self._f1(self._labels, labelled)
            case "pair_acc":
                both_right = self._correct & self._correct[self._partner]
                return self._share(both_right, self._pairs_among(labelled))
            case "bertscore_all_pairs":
                total, count = (self._overlap(key) for key in overlap_keys(name))
                return Statistic(self._by_cluster([total, count]), int(np.count_nonzero(count)))
            case _ if name in TRIPLET_METRICS:
                return self._mean(self._overlap(name), rows)
            case _ if name in PROBABILITY_METRICS:
                return self._of_probabilities(name, labelled)
            case _ if name in self._own.rates:
                chosen = self._predicted == self._labels.index(self._own.rates[name])
                return self._share(chosen, answered)
            case _ if name in self._own.f1:
                return self._f1([self._own.f1[name]], labelled)
            case _:
                return self._of_label(*label_metrics(self._labels)[name], labelled)

    def _cut_off_rate(self, rows: Mask) -> Statistic:
        """Among the draws whose finish reason is known."""
        known = [[draw for draw in r.replies if draw.finish_reason] for r in self.records]
        cut_off = np.array([sum(draw.cut_off for draw in draws) for draws in known])
        return self._share(cut_off, np.where(rows, [len(draws) for draws in known], 0))

    def _of_label(self, kind: str, label: str, rows: Mask) -> Statistic:
        if kind == "f1":
            return self._f1([label], rows)
        among = self._predicted if kind == "precision" else self._gold
        return self._share(self._correct, rows & (among == self._labels.index(label)))

    def _of_probabilities(self, name: str, rows: Mask) -> Statistic:
        probabilities = self.probabilities
        match name:
            case "auroc":
                return self._auroc(rows)
            case "brier":
                mean = self._mean(probabilities.squared_errors(), rows)
                return replace(mean, maximum=probabilities.worst_squared_error)
            case "ece":
                mean = self._mean(probabilities.calibration_errors(rows), rows)
                return replace(mean, bias=probabilities.calibration_bias(rows))
            case "pair_rank_acc":
                return self._pair_rank_acc(rows)
            case _:
                return self._share(probabilities.given, self._slice(None))

    def _f1(self, labels: Sequence[str], rows: Mask) -> Statistic:
        """A label that never occurs scores 0, as with scikit-learn's `zero_division=0`."""
        columns: list[ArrayLike] = []
        involved = np.zeros_like(rows)
        for index in map(self._labels.index, labels):
            gold, predicted = rows & (self._gold == index), rows & (self._predicted == index)
            columns += [np.where(gold & predicted, 2, 0), gold.astype(int) + predicted]
            involved |= gold | predicted
        return Statistic(self._by_cluster(columns), int(involved.sum()), empty_ratio_is_zero=True)

    def _auroc(self, rows: Mask) -> Statistic:
        """Each label against the rest, averaged over the labels that the gold labels include."""
        probabilities = self.probabilities
        columns: list[ArrayLike] = []
        for label in range(1 if probabilities.labels == 2 else probabilities.labels):
            is_label = probabilities.gold == label
            positive, negative = rows & is_label, rows & ~is_label
            if not (positive.any() and negative.any()):
                continue
            placements = probabilities.placements(label, positive, negative)
            # The area moves by the sum of the two classes' deviations, and a statistic averages
            # its ratios. So the deviations are doubled.
            area = placements[positive].mean()
            doubled = area + 2 * (placements - area)
            for members in (positive, negative):
                columns += [np.where(members, doubled, 0), members]
        if not columns:
            return self._mean(0, np.zeros_like(rows))
        return Statistic(self._by_cluster(columns), int(rows.sum()))

    def _pair_rank_acc(self, rows: Mask) -> Statistic:
        partner, supporting = self._partner, self.probabilities.supporting
        is_supported = self._gold == 0
        lead = np.where(is_supported, 1, -1) * (supporting - supporting[partner])
        credit = (np.sign(lead) + 1) / 2
        is_ranked = self.probabilities.given & (self._predicted >= 0)
        pairs = self._pairs_among(rows) & (is_supported != is_supported[partner])
        return self._mean(np.where(is_ranked & is_ranked[partner], credit, 0), pairs)

    def _slice(self, part: str | None) -> Mask:
        if part is None:
            return np.ones(len(self.records), dtype=bool)
        facet, values = self._own.slices[part]
        return np.array(
            [any(v in values for v in r.claim.facets.get(facet, ())) for r in self.records]
        )

    @cached_property
    def _partner(self) -> Integers:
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

    def _pairs_among(self, rows: Mask) -> Mask:
        """The first half of each pair that has both halves among the rows."""
        return (self._partner >= 0) & rows & rows[self._partner]

    def _overlap(self, key: str) -> Floats:
        return np.array([record.overlap[key] for record in self.records], dtype=float)

    def _by_cluster(self, columns: Sequence[ArrayLike]) -> Floats:
        return np.stack([np.bincount(self._cluster, weights=column) for column in columns], axis=1)

    def _mean(self, values: ArrayLike, cases: Mask | Integers) -> Statistic:
        """For each record, `cases` is how many cases it adds and `values` is their total."""
        return Statistic(self._by_cluster([np.where(cases, values, 0), cases]))

    def _share(self, hits: ArrayLike, cases: Mask | Integers) -> Statistic:
        return replace(self._mean(hits, cases), is_share=True)
