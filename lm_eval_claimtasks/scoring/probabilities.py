"""What each claim adds to the metrics of label probabilities.

A claim without probabilities counts as the worst case in each, so that leaving out the hard
claims cannot improve a score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.statistic import Floats, Integers, Mask

PROBABILITY_METRICS = ("auroc", "brier", "ece", "pair_rank_acc", "probability_rate")
BINS = 10
_CLEAR_GAP = 3  # Standard deviations.


def probability_metrics(claims: Iterable[Claim], setting: Setting) -> tuple[str, ...]:
    """Those of a run on these claims that has probabilities."""
    if setting.supporting_label and any(claim.pair for claim in claims):
        return PROBABILITY_METRICS
    return tuple(metric for metric in PROBABILITY_METRICS if metric != "pair_rank_acc")


def has_one_probability(records: Iterable[Record]) -> bool:
    """Whether only the supporting label has one, as from a predictions file on three labels."""
    return any(len(record.probabilities or ()) == 1 for record in records)


@dataclass(frozen=True)
class ReliabilityBin:
    """The claims whose likeliest label has a probability above `low`, up to `high`."""

    low: float
    high: float
    claims: int
    confidence: float
    """The mean of that probability."""
    accuracy: float
    """How often the likeliest label is the gold one."""


class Probabilities:
    """A row for each record, and a column for each label. The supporting label is the first.

    Where only that label has a probability, the columns are that label and all the others.
    """

    def __init__(self, records: Sequence[Record], labels: Sequence[str], gold: Integers) -> None:
        """`gold` holds each record's column, or -1 if it has no gold label."""
        self.given: Mask = np.array([bool(record.probabilities) for record in records])
        rows = [[(r.probabilities or {}).get(label, 0.0) for label in labels] for r in records]
        self._table, self.gold = np.array(rows, dtype=float), gold
        if has_one_probability(records):
            self._table = np.stack([self._table[:, 0], 1 - self._table[:, 0]], axis=1)
            self.gold = np.minimum(gold, 1)
        self.labels: int = self._table.shape[1]

    @property
    def supporting(self) -> Floats:
        return self._table[:, 0]

    @property
    def worst_squared_error(self) -> int:
        return 1 if self.labels == 2 else 2

    def squared_errors(self) -> Floats:
        """Brier's score: summed over the labels, and halved for two labels as is usual."""
        truth = self.gold[:, None] == np.arange(self.labels)
        halves = ((self._table - truth) ** 2).sum(axis=1) / 2
        return np.where(self.given, halves, 1) * self.worst_squared_error

    def placements(self, label: int, positive: Mask, negative: Mask) -> Floats:
        """For each claim, the share of the opposite class that it is rightly ranked against.

        These are DeLong's placement values. Their mean over either class is the area under the
        ROC curve. A tie counts a half.
        """
        scores = np.where(self.given, self._table[:, label], np.where(positive, -np.inf, np.inf))
        placements = np.zeros(len(scores))
        placements[positive] = _share_below(scores[negative], scores[positive])
        placements[negative] = 1 - _share_below(scores[positive], scores[negative])
        return placements

    def calibration_errors(self, rows: Mask) -> Floats:
        """Each claim's part in its bin's gap between confidence and accuracy.

        Their mean over `rows` is the expected calibration error.
        """
        bins, gaps = self._gaps(rows)
        is_overconfident = np.bincount(bins, weights=gaps) >= 0
        return np.where(self.given, np.where(is_overconfident[bins], gaps, -gaps), 1)

    def calibration_bias(self, rows: Mask) -> float:
        """What chance alone adds to that error, in the bins whose gap may really be 0.

        The mean absolute value of normal noise is its standard deviation times sqrt(2 / pi).
        """
        bins, gaps = self._gaps(rows)
        noise = np.sqrt(np.bincount(bins, weights=gaps**2))
        may_be_zero = np.abs(np.bincount(bins, weights=gaps)) < _CLEAR_GAP * noise
        return float(np.sqrt(2 / np.pi) * noise[may_be_zero].sum() / max(1, rows.sum()))

    def reliability(self) -> list[ReliabilityBin]:
        """The bins that hold a claim with probabilities and a gold label."""
        bins, confidences, correct = self._top_label()
        counted = self.given & (self.gold >= 0)
        found = []
        for index in np.unique(bins[counted]).tolist():
            inside = counted & (bins == index)
            found.append(
                ReliabilityBin(
                    low=index / BINS,
                    high=(index + 1) / BINS,
                    claims=int(inside.sum()),
                    confidence=float(confidences[inside].mean()),
                    accuracy=float(correct[inside].mean()),
                )
            )
        return found

    def _gaps(self, rows: Mask) -> tuple[Integers, Floats]:
        """Each claim's bin, and its confidence minus 1 if it is right."""
        bins, confidences, correct = self._top_label()
        return bins, np.where(rows & self.given, confidences - correct, 0)

    def _top_label(self) -> tuple[Integers, Floats, Mask]:
        """For each claim's likeliest label: its bin, its probability, and whether it is right."""
        confidences = self._table.max(axis=1)
        bins = np.searchsorted(np.arange(1, BINS) / BINS, confidences.round(12))
        return bins, confidences, self._table.argmax(axis=1) == self.gold


def _share_below(others: Floats, scores: Floats) -> Floats:
    ordered = np.sort(others)
    below, up_to = (np.searchsorted(ordered, scores, side) for side in ("left", "right"))
    return np.asarray((below + up_to) / (2 * len(ordered)))
