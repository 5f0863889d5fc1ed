"""The form that every metric takes: a ratio of sums over clusters, or a mean of such ratios."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Statistic:
    """A metric as counts by cluster. Weighting the rows gives its value on any resample."""

    counts: Floats
    """A row for each cluster. The columns are each ratio's numerator and then its denominator."""
    cases: int | None = None
    """How many claims or pairs it rests on, where that is not the sum of the denominators."""
    is_share: bool = False
    """Whether each case counts as 0 or 1."""
    empty_ratio_is_zero: bool = False
    """Whether a ratio with no denominator enters the mean as 0. Otherwise it is left out."""
    maximum: float = 1
    bias: float = 0
    """How much sampling noise may have raised its value. Intervals reach lower by this much."""

    @property
    def numerators(self) -> Floats:
        return self.counts[:, 0::2]

    @property
    def denominators(self) -> Floats:
        return self.counts[:, 1::2]

    @cached_property
    def total(self) -> Floats:
        return np.asarray(self.counts.sum(axis=0, keepdims=True))

    @cached_property
    def value(self) -> float | None:
        """None where it is undefined, as on an empty slice."""
        value = float(self.of_totals(self.total)[0])
        return None if np.isnan(value) else value

    @property
    def size(self) -> int:
        """How many claims or pairs it rests on."""
        return round(self.denominators.sum()) if self.cases is None else self.cases

    @cached_property
    def present(self) -> Mask:
        """The clusters that it rests on."""
        return np.asarray(self.denominators.any(axis=1))

    @property
    def clusters(self) -> int:
        return int(np.count_nonzero(self.present))

    @property
    def effective_clusters(self) -> float:
        """Kish's number, which is smaller than their count when their sizes are uneven."""
        weights = self.leverages.sum(axis=1)
        return float(weights.sum() ** 2 / (weights @ weights))

    @cached_property
    def leverages(self) -> Floats:
        """Each cluster's share of each ratio's denominator."""
        return divide(self.denominators, self.total[:, 1::2])

    def of_totals(self, totals: Floats) -> Floats:
        """The metric for each row of summed counts; NaN where it is undefined."""
        numerators, denominators = totals[:, 0::2], totals[:, 1::2]
        defined = np.count_nonzero(denominators, axis=1)
        terms = denominators.shape[1] if self.empty_ratio_is_zero else defined
        return np.asarray(
            divide(numerators, denominators).sum(axis=1) / np.where(defined, terms, np.nan)
        )

    def variance(self) -> float:
        """Taylor linearisation over clusters, with Bell and McCaffrey's correction for leverage."""
        numerators, denominators = self.total[:, 0::2], self.total[:, 1::2]
        expected = divide(numerators, denominators) * self.denominators
        residuals = divide(self.numerators - expected, denominators)
        corrected = divide(residuals, np.sqrt(1 - self.leverages)).sum(axis=1)
        terms = denominators.size if self.empty_ratio_is_zero else np.count_nonzero(denominators)
        return float(corrected @ corrected / terms**2)


def divide(numerators: Floats, denominators: Floats) -> Floats:
    """0 where the denominator is 0."""
    return np.asarray(numerators / np.where(denominators > 0, denominators, np.inf))
