"""The replies in the .jsonl files were written for this project, and are model-labelled.

`label` is what a reply means, or null. `outcome` is the rule that must read it, `follow_up`, or
null for a reply that was cut off before any answer.
"""

import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, ROOT

from lm_eval_claimtasks.benchmarks.verdicts import answers_for, verdicts
from lm_eval_claimtasks.scoring import labels
from lm_eval_claimtasks.scoring.label_rules import rules
from lm_eval_claimtasks.scoring.labels import parse_label, read_label
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS, drop_thinking
from lm_eval_claimtasks.tasks.catalog import find_task


def lines_of(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


ANSWERS = {
    "climateviz": find_task("climateviz_ct").setting.answers,
    "climateviz_explained": find_task("climateviz_ct_explain").setting.answers,
    "sciclaimeval": find_task("sciclaimeval_val").setting.answers,
    "sciclaimeval_evidence": find_task("sciclaimeval_val_evidence").setting.answers,
    "headed": verdicts("supports", "refutes", "not enough info", marker="Answer:"),
    "tagged_true": verdicts("true", "false", marker="<ans>"),
}
FILES = {path.name: lines_of(path) for path in sorted((FIXTURES / "labelled_replies").iterdir())}
CASES = [case for cases in FILES.values() for case in cases]
PIECES = ["support", "refute", "NEI", "not ", "<ans>", "</ans>", "<think>", "Answer:", *"\n ."]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=30).map("".join)
SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def read(case, reply=None):
    """The label, and the outcome."""
    reply = case["reply"] if reply is None else reply
    reading = read_label(reply, ANSWERS[case["benchmark"]], case.get("cut_off", False))
    return reading.label, "follow_up" if reading.needs_follow_up else reading.rule


@pytest.mark.parametrize("name", FILES)
def test_each_reply_is_read_rightly_or_followed_up_as_recorded(name):
    def expected(case):
        is_read = case["outcome"] not in (None, "follow_up")
        return case["label"] if is_read else None, case["outcome"]

    assert [(case, read(case)) for case in FILES[name] if read(case) != expected(case)] == []


def test_only_a_cut_off_reply_gets_neither_a_label_nor_a_follow_up():
    assert all(case.get("cut_off") for case in CASES if case["outcome"] is None)


def test_every_rule_has_examples():
    names = {rule.name for rule in rules(ANSWERS["sciclaimeval"])}
    assert {case["outcome"] for case in CASES} == {*names, "follow_up", None}


def test_line_ends_and_outer_space_do_not_matter():
    for case in CASES:
        assert read(case, "\n " + case["reply"].replace("\n", "\r\n") + " \n") == read(case), case


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("", "</think>"),
        ("[THINK]", "[/THINK]"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|channel|>final<|message|>"),
    ],
)
def test_thinking_never_changes_the_label(opens, closes):
    thinking = "support\nAnswer: supports\n<ans>Supported</ans> Hmm.\n"
    for case in CASES:
        if not case.get("cut_off") and "think" not in case["reply"].lower():
            assert read(case, opens + thinking + closes + case["reply"]) == read(case), case
    for answers in ANSWERS.values():
        assert parse_label(opens + thinking, answers, cut_off=True) is None


def test_an_answer_that_is_taken_back_never_stands():
    for case in CASES:
        assert read(case, drop_thinking(case["reply"]) + "\n\nWait, I misread it.")[0] is None


def test_a_benchmark_brings_its_own_words():
    answers = verdicts("A+ (ok)", "Bogus", "can't say", also={"Bogus": ["made_up"]})
    replies = ["a+ (OK)", "**bogus**", "Can’t say.", "The claim is made up.", "Refuted", "A"]
    expected = ["A+ (ok)", "Bogus", "can't say", "Bogus", "Bogus", None]
    assert [parse_label(reply, answers) for reply in replies] == expected


def test_any_labels_are_told_apart():
    labels = ["true", "half-true", "mostly true", "-1", "1", "Conflicting Evidence/Cherrypicking"]
    answers = answers_for(dict.fromkeys(labels))
    for label in labels:
        for reply in (label, f"**{label.upper()}**.", f"Answer: {label}"):
            assert parse_label(reply, answers) == label, reply
    assert parse_label("Half true", answers) == "half-true"
    assert parse_label("true, or mostly true", answers) is None


def test_scoring_names_no_label():
    for path in Path(labels.__file__).parent.glob("label*.py"):
        assert not re.search(r"(?i)\b(?:supported|refut|nei\b|evidence_id)", path.read_text()), path


@SEEDED
@given(NOISE, st.sampled_from(sorted(ANSWERS)), st.booleans())
def test_any_text_gives_one_of_the_labels_or_none(reply, name, cut_off):
    assert parse_label(reply, ANSWERS[name], cut_off) in (None, *ANSWERS[name].labels)


@SEEDED
@given(NOISE, st.sampled_from(["Supported", "Refuted"]))
def test_a_closing_answer_in_the_asked_for_format_needs_no_follow_up(before, label):
    reply = f"{before.replace('<', '')} so.\nDone.\n<ans>{label}</ans>"
    assert parse_label(reply, ANSWERS["sciclaimeval"]) == label


def is_linear(parse, piece):
    """One long reply takes about as long as 32 short ones; quadratic work takes 32 times that.

    It counts this thread's processor time and tries again, so a busy machine does not fail it.
    """

    def seconds(reply, times):
        start = time.thread_time()
        for _ in range(times):
            parse(f"<ans>Supported</ans> {reply} Supported")
        return time.thread_time() - start

    short = piece * (2_000 // len(piece))
    return any(seconds(short * 32, 1) < 3 * seconds(short, 32) for _ in range(3))


def parse_twice(reply):
    uncached = read_label.__wrapped__
    return [uncached(reply, ANSWERS["sciclaimeval"], cut_off) for cut_off in (False, True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "piece",
    [
        *'\n ."-',
        "supported, ",
        "<ans> - ",
        "<think> <|",
        ': [{"a", ',
        "so as it is not, the claim that ",
        "it would if the claim is refuted ",
        "The claim is supported by row 3.\n",
        "Step 1: no\nCaption: a\nSupported: b\n",
    ],
)
def test_time_is_linear_in_the_reply(piece):
    assert is_linear(parse_twice, piece)


@pytest.mark.slow
def test_a_quadratic_pattern_is_caught():
    def planted(reply):
        return re.search(r"claim.*?verdict", reply), parse_twice(reply)

    assert not is_linear(planted, "so as it is not, the claim that ")


def test_a_reply_past_the_limit_has_no_answer():
    assert parse_label("support" + " " * MAX_REPLY_CHARS, ANSWERS["climateviz"]) is None


def test_the_examples_in_the_manual():
    page = (ROOT / "docs" / "labels.md").read_text()
    examples = re.findall(r"^\| `(\w+)` \| .* \| `(.*)` \|$", page, re.MULTILINE)
    assert [rule for rule, _ in examples] == [rule.name for rule in rules(ANSWERS["sciclaimeval"])]
    for rule, reply in examples:
        assert read({"benchmark": "sciclaimeval"}, reply) == ("Refuted", rule)
    doubtful = re.findall(r"^\| [A-Z].* \| `(.*)` \|$", page, re.MULTILINE)
    assert doubtful
    for reply in doubtful:
        assert read({"benchmark": "sciclaimeval"}, reply) == (None, "follow_up"), reply
