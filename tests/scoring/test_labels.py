"""The replies in the .jsonl files were written for this project, and are model-labelled."""

import json
import re
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FIXTURES, ROOT

from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.scoring import labels
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS, drop_thinking
from lm_eval_claimtasks.tasks.catalog import find_task

ANSWERS = {
    "climateviz": find_task("climateviz_ct").setting.answers,
    "climateviz_explained": find_task("climateviz_ct_explain").setting.answers,
    "sciclaimeval": find_task("sciclaimeval_val").setting.answers,
    "sciclaimeval_evidence": find_task("sciclaimeval_val_evidence").setting.answers,
    "headed": verdicts("supports", "refutes", "not enough info", marker="Answer:"),
    "tagged_true": verdicts("true", "false", marker="<ans>"),
}
FILES = {
    name: [
        json.loads(line)
        for line in (FIXTURES / "labelled_replies" / name).read_bytes().splitlines()
    ]
    for name in ("common_formats.jsonl", "retractions_and_traps.jsonl", "varied_wording.jsonl")
}
CASES = [case for cases in FILES.values() for case in cases]
PIECES = ["support", "refute", "NEI", "not ", "<ans>", "</ans>", "<think>", "Answer:", *"\n ."]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=30).map("".join)
SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def read(case, reply=None):
    reply = case["reply"] if reply is None else reply
    return parse_label(reply, ANSWERS[case["benchmark"]], case.get("cut_off", False))


@pytest.mark.parametrize("name", FILES)
def test_kinds_of_reply(name):
    misread = [
        (case, label)
        for case in FILES[name]
        if (label := read(case)) != case["label"] and (label or not case.get("or_none"))
    ]
    assert not misread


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
        assert read(case, drop_thinking(case["reply"]) + "\n\nWait, I misread it.") is None, case


def test_a_benchmark_brings_its_own_words():
    answers = verdicts("A+ (ok)", "Bogus", "can't say", also={"Bogus": ["made_up"]})
    replies = ["a+ (OK)", "**bogus**", "Can’t say.", "The claim is made up.", "Refuted", "A"]
    expected = ["A+ (ok)", "Bogus", "can't say", "Bogus", "Bogus", None]
    assert [parse_label(reply, answers) for reply in replies] == expected


def test_scoring_names_no_label():
    for path in Path(labels.__file__).parent.glob("*.py"):
        assert not re.search(r"(?i)\b(?:support|refut|nei\b|evidence_id)", path.read_text()), path


@SEEDED
@given(NOISE, st.sampled_from(sorted(ANSWERS)), st.booleans())
def test_any_text_gives_one_of_the_labels_or_none(reply, name, cut_off):
    assert parse_label(reply, ANSWERS[name], cut_off) in (None, *ANSWERS[name].labels)


@SEEDED
@given(NOISE, st.sampled_from(["Supported", "Refuted"]))
def test_the_last_answer_in_the_asked_for_format_wins(before, label):
    reply = f"{before.replace('<think>', '')} so.\nDone.\n<ans>{label}</ans>"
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
    uncached = parse_label.__wrapped__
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
    examples = re.findall(r"^\| `(.*)` \| (\w+) \|$", page, re.MULTILINE)
    assert examples
    for reply, label in examples:
        assert (parse_label(reply, ANSWERS["sciclaimeval"]) or "none") == label, reply
