"""A label's probability is read where the reply writes it."""

import math

import pytest

from lm_eval_claimtasks.benchmarks.verdicts import choices, verdicts
from lm_eval_claimtasks.core.reply import Token
from lm_eval_claimtasks.scoring.label_probabilities import label_probabilities
from lm_eval_claimtasks.scoring.labels import read_label

TAGGED = verdicts("Supported", "Refuted", marker="<ans>")
THREE = verdicts("supports", "refutes", "not enough info")


def token(written):
    """Text that was certain, or each alternative's probability with the written one first."""
    shares = written if isinstance(written, dict) else {written: 1}
    top = [(text, math.log(share)) for text, share in shares.items()]
    return Token(*top[0], top)


def probabilities(answers, *written, text=None):
    tokens = [*map(token, written)]
    reading = read_label(text or "".join(each.text for each in tokens), answers)
    found = label_probabilities(tokens, reading, answers)
    return found and pytest.approx(list(found.values()))


def test_the_answers_place_counts_and_no_other_mention():
    thinking = "<think>", {"Refuted": 0.9, "Supported": 0.1}, "</think>"
    answer = "<ans", {">Ref": 0.3, ">Sup": 0.6, ">": 0.1}, "uted", "</ans>"
    reasons = " It is", {" Refuted": 0.99, " Supported": 0.01}
    assert probabilities(TAGGED, *thinking, *answer, *reasons) == [2 / 3, 1 / 3]


def test_spellings_are_summed_and_other_words_left_out():
    first = {" supports": 0.3, "Support": 0.1, " True": 0.1, " ref": 0.1, " Not": 0.1, "NE": 0.1}
    others = {" No": 0.05, " The": 0.05, " supportive": 0.05, " In": 0.03, "\n": 0.02}
    assert probabilities(THREE, first | others) == [5 / 8, 1 / 8, 2 / 8]


def test_labels_that_begin_alike_are_followed_to_where_they_differ():
    answers = choices("evidence_id_1", "evidence_id_2", marker="<ans>")
    start = {"evidence": 0.6, "Evidence": 0.2, "1": 0.2}
    written = "<ans>", start, "_id", "_", {"2": 0.75, "1": 0.25}, "</ans>"
    assert probabilities(answers, *written) == [0.4, 0.6]


def test_a_sampled_token_outside_the_likeliest_counts():
    tokens = [Token("refutes", math.log(0.01), [("supports", math.log(0.99))])]
    found = label_probabilities(tokens, read_label("refutes", THREE), THREE)
    assert found == pytest.approx({"supports": 0.99, "refutes": 0.01, "not enough info": 0})


def test_tokens_that_do_not_hold_the_label_give_none():
    assert probabilities(THREE, "Hm", text="supports") is None
