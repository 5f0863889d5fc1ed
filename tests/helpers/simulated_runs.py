"""Simulated models with known true scores, to measure how often intervals cover them."""

from collections import Counter

import numpy as np

from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.differences import paired_differences
from lm_eval_claimtasks.scoring.statistics.intervals import estimate

WORSE_BY = 0.1
"""How much less accurate the second model is, on the claims that it answers anew."""


class Simulation:
    """A model's accuracy varies by cluster, as a beta distribution. Errors take any other label."""

    def __init__(self, claims, labels, correlation, seed=0):
        self._rng = np.random.default_rng(seed)
        self._claims, self._labels, self._correlation = claims, labels, correlation
        self._records = [[Record(claim, label) for label in labels] for claim in claims]
        self._gold = np.array([labels.index(claim.label) for claim in claims])
        self._cluster = np.unique([claim.cluster for claim in claims], return_inverse=True)[1]

    def answers(self, accuracy):
        skill = accuracy
        if self._correlation:
            weight = 1 / self._correlation - 1
            clusters = self._cluster.max() + 1
            skill = self._rng.beta(weight * accuracy, weight * (1 - accuracy), clusters)
            skill = skill[self._cluster]
        count, labels = len(self._gold), len(self._labels)
        wrong = (self._gold + self._rng.integers(1, labels, count)) % labels
        return np.where(self._rng.random(count) < skill, self._gold, wrong)

    def tally(self, answers):
        records = [each[n] for each, n in zip(self._records, answers.tolist(), strict=True)]
        return Tally(records, self._labels, OwnMetrics())

    def true_scores(self, accuracy, together=None):
        """`together` is the chance of two right answers in one cluster."""
        gold = np.bincount(self._gold, minlength=len(self._labels))
        said = gold * accuracy + (gold.sum() - gold) * (1 - accuracy) / (len(gold) - 1)
        macro_f1 = np.mean(2 * gold * accuracy / (gold + said))
        return {"acc": accuracy, "macro_f1": macro_f1, "pair_acc": together}

    def _together(self, accuracy):
        return accuracy**2 + self._correlation * accuracy * (1 - accuracy)

    def coverage(self, accuracy, metrics, trials, anew=1.0):
        """The share of trials whose interval held the true score, and the true difference.

        The second model answers the share `anew` of the claims itself, and the rest as the first.
        """
        worse = accuracy - WORSE_BY
        together = (
            (1 - anew) ** 2 * self._together(accuracy)
            + 2 * anew * (1 - anew) * accuracy * worse
            + anew**2 * self._together(worse)
        )
        first_true = self.true_scores(accuracy, self._together(accuracy))
        second_true = self.true_scores(accuracy - anew * WORSE_BY, together)
        covered = Counter()
        for _ in range(trials):
            answers = self.answers(accuracy)
            changed = self._rng.random(len(answers)) < anew
            first = self.tally(answers)
            second = self.tally(np.where(changed, self.answers(worse), answers))
            scores, gaps = estimate(first, metrics), paired_differences(first, second, metrics)
            for metric in metrics:
                score, gap = scores[metric], gaps[metric]
                true_gap = second_true[metric] - first_true[metric]
                covered[metric, "score"] += score.low <= first_true[metric] <= score.high
                covered[metric, "difference"] += gap.low <= true_gap <= gap.high
        return {key: count / trials for key, count in covered.items()}
