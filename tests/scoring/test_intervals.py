"""Intervals and p-values, against outside libraries and simulated runs with known true scores."""

import random

import numpy as np
import polars
import pytest
import svy
from scipy.stats import binomtest, permutation_test
from simulated_runs import Simulation

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.differences import (
    Difference,
    p_values,
    paired_differences,
)
from lm_eval_claimtasks.scoring.statistics.intervals import estimate
from lm_eval_claimtasks.tasks.catalog import find_task

LABELS = ("Supported", "Refuted")


def papers(sizes):
    """Each has so many pairs."""
    return [
        Claim(f"{paper:03}-{pair}-{label}", label, f"{paper:03}", pair=f"{paper}-{pair}")
        for paper, pairs in enumerate(sizes)
        for pair in range(pairs)
        for label in LABELS
    ]


def runs(sizes, *accuracies, correlation=0.2, seed=0):
    simulation = Simulation(papers(sizes), LABELS, correlation, seed)
    return [simulation.tally(simulation.answers(accuracy)) for accuracy in accuracies]


def gap_in_acc(first, second):
    return paired_differences(first, second, ["acc"])["acc"]


@pytest.mark.parametrize(
    ("sizes", "accuracy", "correlation", "tolerance"),
    [
        ([5] * 12, 0.7, 0.2, 1e-9),
        ([2] * 60, 0.95, 0, 1e-9),
        ([8] * 40, 0.3, 0.3, 1e-9),
        ([1, 2, 3, 8] * 25, 0.8, 0.1, 0.003),  # The corrections for uneven clusters widen it.
    ],
)
def test_a_score_has_the_korn_graubard_interval_of_svy(sizes, accuracy, correlation, tolerance):
    (tally,) = runs(sizes, accuracy, correlation=correlation)
    rows = [{"paper": r.claim.cluster, "right": int(r.correct), "w": 1.0} for r in tally.records]
    sample = svy.Sample(polars.DataFrame(rows), svy.Design(psu="paper", wgt="w"))
    shares = sample.estimation.prop("right", ci_method="korn-graubard").estimates
    (right,) = (share for share in shares if share.y_level == 1)
    found = estimate(tally, ["acc"])["acc"]
    assert (found.low, found.high) == pytest.approx((right.lci, right.uci), abs=tolerance)
    assert found.clusters == len(sizes)


@pytest.mark.parametrize("count", [1, 14, 300])
def test_none_or_all_right_is_the_exact_binomial_interval(count):
    claims, spec = papers([1] * count), find_task("sciclaimeval_val")
    for right, records in {
        0: [Record(claim, LABELS[0]) for claim in claims],
        count: [Record(claim, claim.label) for claim in claims],
    }.items():
        found = estimate(spec.tally(records), ["pair_acc"])["pair_acc"]
        expected = tuple(binomtest(right, count).proportion_ci())
        assert (found.low, found.high) == pytest.approx(expected)


@pytest.mark.parametrize("accuracy", [0, 1])
def test_no_interval_has_zero_width(accuracy):
    first, second = runs([3] * 20, accuracy, 1, correlation=0)
    metrics = ["acc", "macro_f1", "pair_acc", "f1_refuted", "recall_supported"]
    found = [*estimate(first, metrics).values()]
    found += paired_differences(first, second, metrics).values()
    assert all(0.02 < each.high - each.low < 0.15 for each in found)


def test_a_run_against_itself_has_a_tight_interval():
    (tally,) = runs([1, 4, 9, 16] * 20, 0.76)
    gap = gap_in_acc(tally, tally)
    assert (gap.difference, gap.p) == (0, 1) and 0 < -gap.low == gap.high < 0.004


def test_the_interval_of_a_difference_inverts_scipys_permutation_test():
    first, second = runs([1, 2, 3, 8] * 3, 0.5, 0.7)
    a, b = first.statistic("acc"), second.statistic("acc")
    gap = gap_in_acc(first, second)

    def exact_p(true_gap):
        residuals = (b.numerators - a.numerators - true_gap * a.denominators).ravel()
        return permutation_test([residuals], np.sum, permutation_type="samples").pvalue

    assert gap.p == pytest.approx(exact_p(0), abs=0.02) and gap.p == p_values([a, b])[0, 1]
    for end, outwards in ((gap.low, -0.015), (gap.high, 0.015)):
        assert exact_p(end + outwards) < 0.05 < exact_p(end - outwards)


def test_an_interval_never_contradicts_its_test():
    rng, seen = random.Random(0), set()
    for seed in range(80):
        sizes = [rng.randint(1, 4) for _ in range(rng.randint(1, 14))]
        both = runs(sizes, *rng.sample([0.35, 0.8], 2), seed=seed)
        metrics = ["acc", "macro_f1", "pair_acc", "recall_refuted"]
        for gap in paired_differences(*both, metrics).values():
            seen.add((gap.is_significant, gap.has_too_few_clusters))
            assert gap.is_significant == (gap.low > 0 or gap.high < 0)
            assert gap.low <= gap.difference <= gap.high
    assert seen == {(True, False), (False, False), (False, True)}


@pytest.mark.slow
@pytest.mark.parametrize(("accuracy", "correlation"), [(0.3, 0), (0.9, 0.3)])
def test_coverage_on_scitabs_papers(real, offline, accuracy, correlation):
    """bench/interval_coverage.py has more trials, cases and benchmarks."""
    spec = find_task("scitab")
    claims = spec.reader(Options(data=real / "full")).split().claims
    simulation = Simulation(claims, spec.setting.labels, correlation)
    for share in simulation.coverage(accuracy, ["acc", "macro_f1"], trials=300).values():
        assert 0.91 <= share <= 0.99


def test_a_rounding_error_is_no_gap_for_more_claims_to_settle():
    assert Difference(0.1 + 0.2 - 0.3, -0.05, 0.05, p=1, clusters=80).growth_needed() is None
