from dataclasses import replace

import numpy as np
import pytest
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, roc_auc_score

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.differences import paired_differences
from lm_eval_claimtasks.scoring.statistics.intervals import estimate
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors

METRICS = ("auroc", "brier", "ece")


def simulated(labels, count=300, skill=2):
    """Gold labels, probabilities with ties among them, and their records in clusters of five."""
    rng = np.random.default_rng(0)
    gold = rng.integers(len(labels), size=count)
    votes = rng.integers(1, 6, (count, len(labels))) + skill * np.eye(len(labels))[gold]
    table = votes / votes.sum(axis=1, keepdims=True)
    records = [
        Record(
            Claim(f"{n:04}", labels[gold[n]], str(n // 5)),
            labels[row.argmax()],
            probabilities=dict(zip(labels, row, strict=True)),
        )
        for n, row in enumerate(table)
    ]
    return gold, table, records


def tally(records, labels="ab"):
    return Tally(records, labels, OwnMetrics())


@pytest.mark.parametrize("labels", ["ab", "abc", "abcd"])
def test_values_equal_scikit_learn(labels):
    gold, table, records = simulated(labels)
    scores = table[:, 1] if len(labels) == 2 else table
    confidence, right = table.max(axis=1), table.argmax(axis=1) == gold
    accuracies, confidences = calibration_curve(right, confidence, n_bins=10)
    bins = tally(records, labels).probabilities.reliability()
    assert [each.accuracy for each in bins] == pytest.approx(accuracies)
    assert [each.confidence for each in bins] == pytest.approx(confidences)
    expected = {
        "auroc": roc_auc_score(gold, scores, multi_class="ovr"),
        "brier": brier_score_loss(gold, scores),
        "ece": np.average(abs(accuracies - confidences), weights=[each.claims for each in bins]),
    }
    found = estimate(tally(records, labels), METRICS)
    assert {name: each.value for name, each in found.items()} == pytest.approx(expected)


def test_the_uncertainty_of_auroc_is_that_of_resampling_it():
    gold, table, records = simulated("ab", skill=1)
    rng, clusters = np.random.default_rng(0), np.arange(300).reshape(-1, 5)
    resamples = (rng.choice(clusters, len(clusters)).ravel() for _ in range(300))
    spread = np.std([roc_auc_score(gold[rows], table[rows, 1]) for rows in resamples])
    assert standard_errors(tally(records), ["auroc"])["auroc"] == pytest.approx(spread, rel=0.12)
    found = estimate(tally(records), ["auroc"])["auroc"]
    assert found.high - found.low == pytest.approx(4 * spread, rel=0.15)
    gap = paired_differences(tally(records), tally(simulated("ab")[2]), ["auroc"])["auroc"]
    assert gap.is_significant and 0 < gap.low < gap.difference < gap.high


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_withholding_the_probabilities_of_errors_improves_nothing(labels):
    _, _, records = simulated(labels)
    withheld = [r if r.correct else replace(r, probabilities=None) for r in records]
    gaps = paired_differences(tally(records, labels), tally(withheld, labels), METRICS)
    assert gaps["auroc"].difference < 0 < min(gaps["brier"].difference, gaps["ece"].difference)
    share = tally(withheld, labels).statistic("probability_rate").value
    assert share == pytest.approx(np.mean([r.correct for r in records]))


def test_auroc_needs_two_gold_labels():
    records = [r for r in simulated("ab")[2] if r.claim.label == "a"]
    assert tally(records).statistic("auroc").value is None


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("supported", "refuted", "answer", "credit"),
    [
        (0.9, 0.8, "a", 1),
        (0.2, 0.3, "b", 0),
        (0.7, 0.7, "a", 0.5),
        (0.9, None, "b", 0),
        (0.9, 0.5, None, 0),
    ],
)
def test_pair_rank_acc(supported, refuted, answer, credit, order):
    halves = [("a", "a", supported), ("b", answer, refuted)][::order]
    records = [
        Record(Claim(str(n), gold, "x", pair="1"), said, probabilities=p and {"a": p, "b": 1 - p})
        for n, (gold, said, p) in enumerate(halves)
    ]
    records.append(Record(Claim("alone", "a", "x"), "a", probabilities={"a": 1, "b": 0}))
    assert tally(records).statistic("pair_rank_acc").value == credit


def test_the_interval_of_ece_reaches_0_for_a_calibrated_model():
    rng, lows = np.random.default_rng(0), []
    for _ in range(40):
        records = [
            Record(Claim(str(n), "ba"[int(rng.random() < p)], str(n)), "a", probabilities={"a": p})
            for n, p in enumerate(rng.random(300))
        ]
        lows.append(estimate(tally(records), ["ece"])["ece"].low)
    assert lows.count(0) >= 34
    assert estimate(tally(simulated("ab")[2]), ["ece"])["ece"].low > 0.05
