"""Intervals and p-values, against simulated runs whose true scores are known.

With -s the simulation prints its figures. CLAIMTASKS_TEST_TRIALS makes it longer.
"""

import os
import random
from collections import defaultdict

import numpy as np
import pytest
from scipy.stats import binomtest

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.bootstrap import estimate, paired_differences
from lm_eval_claimtasks.tasks.catalog import find_task

SPEC = find_task("sciclaimeval_val")
LABELS = SPEC.setting.labels
METRICS = ("acc", "macro_f1", "pair_acc")
TRIALS = int(os.environ.get("CLAIMTASKS_TEST_TRIALS", 200))
LIKENESS = 0.3
"""The correlation between two answers on one paper."""


def paper(number, pairs):
    names = [f"{number}-{pair}" for pair in range(pairs)]
    return [
        Claim(name + label, label, str(number), pair=name) for name in names for label in LABELS
    ]


def answers(rng, claims, skill):
    """On one paper, at which the model has a skill of its own."""
    here = rng.betavariate(*((1 / LIKENESS - 1) * share for share in (skill, 1 - skill)))
    return [Record(c, LABELS[(c.label == LABELS[0]) != (rng.random() < here)]) for c in claims]


def true_scores(skill):
    return np.array([skill, skill, skill**2 + LIKENESS * skill * (1 - skill)])


def simulate(papers, skills, changed):
    """The second run answers the share `changed` of the papers anew, and the rest as the first."""
    rng, outcomes = random.Random(0), defaultdict(list)
    scores = true_scores(skills[0])
    gaps = changed * (true_scores(skills[1]) - scores)
    for _ in range(TRIALS):
        first, second = [], []
        for claims in (paper(number, rng.choice([1, 1, 2, 3, 8])) for number in range(papers)):
            first += (given := answers(rng, claims, skills[0]))
            second += answers(rng, claims, skills[1]) if rng.random() < changed else given
        first, second = SPEC.tally(first), SPEC.tally(second)
        found, differences = estimate(first, METRICS), paired_differences(first, second, METRICS)
        for metric, score, true_gap in zip(METRICS, scores, gaps, strict=True):
            (low, high), gap = found[metric].interval(), differences[metric]
            covered = low <= score <= high, gap.low <= true_gap <= gap.high
            outcomes[metric].append((*covered, gap.p < 0.05))
    return {metric: np.mean(each, axis=0) for metric, each in outcomes.items()}


def at_least(share):
    """Less what chance does to this many trials."""
    return share - 2.5 * (share * (1 - share) / TRIALS) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("papers", "skills", "changed"),
    [
        (1, (0.6, 0.3), 1),
        (3, (0.9, 0.9), 1),
        (6, (0.05, 0.5), 1),
        (14, (0.1, 0.1), 1),
        (14, (0.97, 0.8), 1),
        (25, (0.6, 0.6), 1),
        (40, (0.02, 0.9), 0.05),
        (40, (0.99, 0.95), 1),
        (100, (0.5, 0.7), 1),
    ],
    ids=str,
)
def test_intervals_cover_and_equal_models_seldom_differ(papers, skills, changed):
    for metric, (score, gap, apart) in simulate(papers, skills, changed).items():
        print(f"{papers} {skills} {metric}: score {score:.1%}, gap {gap:.1%}, apart {apart:.1%}")
        assert min(score, gap) >= at_least(0.95)
        if skills[0] == skills[1]:
            assert 1 - apart >= at_least(0.95)
        if papers == 100:  # With enough clusters they are no wider than they need to be.
            assert max(score, gap) < 0.99 and apart > 0.7


@pytest.mark.parametrize("papers", [1, 14, 300])
def test_none_or_all_right_is_the_exact_binomial_interval(papers):
    claims = [claim for number in range(papers) for claim in paper(number, 1)]
    for right, records in {
        0: [Record(claim, LABELS[0]) for claim in claims],
        papers: [Record(claim, claim.label) for claim in claims],
    }.items():
        found = estimate(SPEC.tally(records), ["pair_acc"])["pair_acc"].interval()
        assert found == pytest.approx(tuple(binomtest(right, papers).proportion_ci()))


def test_equal_answers_on_few_papers_do_not_prove_equal_models():
    rng = random.Random(0)
    tally = SPEC.tally([r for number in range(14) for r in answers(rng, paper(number, 2), 0.6)])
    gap = paired_differences(tally, tally, ["acc"])["acc"]
    assert (gap.difference, gap.p) == (0, 1) and -gap.low == gap.high > 0.2


def test_an_interval_never_contradicts_its_test():
    rng, seen = random.Random(0), set()
    for _ in range(40):
        papers = [paper(number, 2) for number in range(rng.randint(4, 10))]
        runs = ([r for p in papers for r in answers(rng, p, skill)] for skill in (0.35, 0.8))
        gap = paired_differences(*map(SPEC.tally, runs), ["acc"])["acc"]
        seen.add(apart := gap.p < 0.05)
        assert gap.low >= 0 if apart else gap.low <= 0 <= gap.high
    assert seen == {True, False}
