"""Any first N claims stand for their split."""

from collections import Counter
from random import Random

import numpy as np
import pytest
from support import loaded

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.tasks.sampling import (
    in_sample_order,
    share_of_process,
    warn_of_missing_labels,
)


def claims_with(counts, cluster_size=10):
    """Sorted by label, so that most clusters hold one label alone."""
    labels = Counter(counts).elements()
    return [Claim(f"c{n}", label, f"k{n // cluster_size}") for n, label in enumerate(labels)]


def docs_of(claims):
    return [{"label": claim.label, "cluster": claim.cluster} for claim in claims]


@pytest.mark.parametrize(
    "counts",
    [{"a": 300, "b": 300}, {"a": 500, "b": 70, "c": 30}, dict.fromkeys("abcdef", 100), {"a": 9}],
)
def test_every_first_n_has_the_splits_share_of_each_label(counts):
    claims = claims_with(counts)
    order = in_sample_order(claims)
    assert sorted(order, key=lambda claim: int(claim.id[1:])) == claims
    for label, count in counts.items():
        so_far = np.cumsum([claim.label == label for claim in order])
        due = np.arange(1, len(order) + 1) * count / len(order)
        assert np.abs(so_far - due).max() <= 3
        assert np.abs(so_far - due)[:30].max() < 1.7


def test_a_sample_takes_a_second_claim_from_few_clusters_before_it_has_one_from_each():
    claims = [Claim(f"c{n}", "abc"[n % 3], f"k{n // 12}") for n in range(1200)]
    order = in_sample_order(claims)
    assert len({claim.cluster for claim in order[:50]}) == 50
    assert len({claim.cluster for claim in order[:100]}) >= 90  # A plain shuffle has 65.


def test_a_clusters_commonest_label_is_not_favoured():
    labels = ["aaab", "abbb"]
    claims = [
        Claim(f"c{k}.{n}", label, f"k{k}")
        for k in range(8000)
        for n, label in enumerate(labels[k % 2])
    ]
    sample = in_sample_order(claims)[:3000]
    common = [claim.label == "ab"[int(claim.cluster[1:]) % 2] for claim in sample]
    assert np.mean(common) == pytest.approx(0.75, abs=0.025)


def test_the_order_is_fixed_whatever_the_order_of_the_rows():
    claims = claims_with({"a": 40, "b": 25})
    order = in_sample_order(claims)
    Random(1).shuffle(claims)
    assert in_sample_order(claims) == order
    # Another order is another sample, and needs new task versions.
    assert [claim.id for claim in order[:5]] == ["c52", "c11", "c20", "c2", "c61"]


@pytest.mark.parametrize("labels", ["ab", "abc"])
def test_neither_position_nor_the_previous_label_gives_a_label_away(labels):
    order = [claim.label for claim in in_sample_order(claims_with(dict.fromkeys(labels, 3000)))]

    def guessed(clues):
        seen = Counter(zip(clues, order, strict=True))
        best = (max(seen[clue, label] for label in labels) for clue in set(clues))
        return sum(best) / len(order) - 1 / len(labels)

    for period in range(2, 17):
        assert guessed([n % period for n in range(len(order))]) < 0.03
    assert guessed([(n % 2, order[n - 1]) for n in range(len(order))]) < 0.08


def test_an_even_n_splits_no_pair_and_either_half_may_come_first():
    pairs = [Claim(f"p{n}", "ab"[n % 2], f"k{n // 8}", pair=str(n // 2)) for n in range(400)]
    singles = [Claim(f"s{n}", "a", f"k{n % 50}", pair=f"lone {n}") for n in range(101)]
    order = in_sample_order(pairs + singles)
    assert len({claim.id for claim in order}) == len(order) == 501
    twos = [two for two in zip(order[::2], order[1::2], strict=False) if two[0].id[0] == "p"]
    assert len(twos) == 200 and all(first.pair == second.pair for first, second in twos)
    assert 80 < sum(first.label == "a" for first, _ in twos) < 120
    assert abs(sum(claim.id[0] == "s" for claim in order[:100]) - 20) <= 2


@pytest.mark.parametrize("rates", [(0.5, 0.8, 0.85), (0.85, 0.8, 0.5)])
def test_100_claims_of_scitab_err_by_at_most_4_5_points(real, rates):
    """A simulated model is right on 50%, 80% and 85% of the labels, give or take 10 by paper."""
    claims = loaded("scitab", real / "full").claims
    skill = dict(zip(("supports", "refutes", "not enough info"), rates, strict=True))
    _, papers = np.unique([claim.cluster for claim in claims], return_inverse=True)
    random = np.random.default_rng(0)
    by_paper = random.normal(0, 0.1, (4000, papers.max() + 1))[:, papers]
    right = random.random(by_paper.shape) < by_paper + [skill[claim.label] for claim in claims]
    for size, most in {100: 0.045, 300: 0.025}.items():
        errors = right[:, :size].mean(axis=1) - right.mean(axis=1)
        assert np.sqrt(np.mean(errors**2)) <= most


def test_processes_get_equal_shares_and_few_clusters_in_common():
    docs = docs_of(in_sample_order(claims_with({"a": 200, "b": 101})))
    shares = [share_of_process(docs, rank, 3) for rank in range(3)]
    assert sorted(index for share in shares for index in share) == list(range(301))
    assert {len(share) for share in shares} == {100, 101}
    assert sum(len({docs[index]["cluster"] for index in share}) for share in shares) <= 31 + 2
    assert share_of_process(docs, 0, 1) == list(range(301))


def test_a_sample_that_lacks_a_label_is_warned_of(caplog):
    docs = docs_of(claims_with({"a": 98, "rare": 2}))
    warn_of_missing_labels("mine", docs[-3:], docs)
    assert not caplog.text
    warn_of_missing_labels("mine", docs[:10], docs)
    assert "no claim with the label rare (2 of the split's 100)" in caplog.text
