"""What the triplet metrics' tests share."""

import os

import pytest
from hypothesis import strategies as st

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.scoring.triplets.lexical import require_wordnet

WORDS = "sea level levels rose rise rising climb heat warmth the of in 2020 1,200 0.5°c co₂ | </s>"
parts = st.lists(st.sampled_from(WORDS.split()), min_size=1, max_size=4).map(" ".join)
triplets = st.tuples(parts, parts, parts)


def runs(most_claims):
    """(predicted, gold) for a run in which charts repeat, and so do triplets within and across."""

    @st.composite
    def run(draw):
        known = st.sampled_from(draw(st.lists(triplets, min_size=1, max_size=3))) | triplets
        charts = draw(st.lists(st.lists(known, min_size=1, max_size=3), min_size=1, max_size=2))
        claim = st.tuples(st.lists(known, max_size=3), st.sampled_from(charts))
        claims = [([draw(known)], charts[0]), *draw(st.lists(claim, max_size=most_claims - 1))]
        return tuple(zip(*claims, strict=True))

    return run()


def need_wordnet():
    try:
        require_wordnet()
    except ClaimTasksError as error:
        if os.environ.get("CLAIMTASKS_REQUIRE_WORDNET"):
            raise
        pytest.skip(str(error))
