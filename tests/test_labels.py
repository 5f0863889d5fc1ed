import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_claimtasks.benchmarks.catalog import find_task
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS

ANSWERS = {
    "climateviz": find_task("climateviz_ct").setting.answers,
    "sciclaimeval": find_task("sciclaimeval_val").setting.answers,
    "evidence": find_task("sciclaimeval_val_evidence").setting.answers,
}
LINES = Path(__file__).with_name("replies.jsonl").read_text().splitlines()

# Written for this project, and model-labelled.
MORE = {
    ("climateviz", "support"): [
        "SUPPORTS",
        "`support`",
        "Support - the line rises from 1900 to 2000.",
        "The chart does not refute the claim; it supports it.",
        "The claim that rainfall did not increase is supported by the chart.",
        "**Final Answer:**\n\n**support**",
        "The answer is support.",
        "I would say support.",
        "Answer: support\nThe x-axis label: Year",
        "Answer: support (not refute)",
        " support\n\nCaption: Rain in Wales\n\nClaim: It rained.\nAnswer: refute",
        "[THINK]refute?[/THINK]support",
        "Answer: The value in 2010 was 14.\nSo the chart supports the claim.",
        "Yes, the claim is supported by the data.",
        "Answer: support. A value of 28 would refute it.",
        "Label：support",
        "support<think>or not</think>",
    ],
    ("climateviz", "refute"): [
        "Refuted. The chart gives no support for that.",
        "The peak is 14. Refute.",
        "The claim is not supported; in fact, the chart contradicts it.",
        "refute, because the trend falls",
        '```json\n{"reason": "no support", "label": "refute"}\n```',
        "{'label': 'refute', 'why': 'it would support 14'}",
        "At first the claim is supported. But the axis is reversed. Thus the claim is refuted.",
        "Answer: support\nHmm, the legend says otherwise.\n\nrefute",
        "The claim is refuted by the chart. It shows that in 2010 the",
        '### JSON Extraction:\n{"facts": [{"label": "support", \n### Fact-Checking Label: Refute',
        "Label: refute\nExplanation: there is not enough information on 1990, but 2000 is wrong.",
        "The verdict is **refute**, not NEI.",
        "<|channel|>analysis<|message|>support<|end|><|channel|>final<|message|>refute",
    ],
    ("climateviz", "NEI"): [
        "nei",
        "NOT_ENOUGH_INFO",
        "NEI (not enough information)",
        "The chart neither supports nor refutes the claim.",
        "The chart doesn't provide enough information to determine whether the claim is supported.",
        "The claim is not supported, but it is not refuted either.",
        "Insufficient evidence.",
        "The chart does not support or refute the claim.",
        "Label: NEI, since the chart cannot support or refute it",
    ],
    ("climateviz", None): [
        "Yes.",
        "Unsupported",
        "The claim is not refuted.",
        "The chart doesn't support the claim.",
        "There is no evidence to support the claim.",
        "Nothing in the chart supports the claim.",
        "I don't think the claim is supported.",
        "The claim cannot be supported.",
        "- support\n- refute\n- NEI",
        "support/refute",
        "refute/NEI",
        "1. support\n2. refute\n3. NEI",
        "If the label is support, the line must rise. Looking at the",
        "Answer: support or refute",
        "Reply with one word, support, refute or NEI, for this claim.",
        "- support: the evidence shows that the claim is true.\n- refute: it is false.",
        "support: the evidence shows that the claim is true.\nrefute: the evidence shows that",
        "Is the claim supported?",
        "If the line rose, the claim would be supported.",
        "The claim might be supported.",
        "Answer: support\nAnswer: I cannot tell.",
        "Support vector machines are not shown anywhere in this chart.",
        '### JSON Extraction:\n{"facts": [{"subject": "data", "relation": "supports"',
        '{"facts": [{"relation": "supports", "value": "the claim"}]}\n### Fact-Checking Label:',
        "(rainfall, supports, the claim)",
        "Neighbouring states are unsupportive.",
        "We read the axis. The claim is supported for 1990. Next we look at the",
        "The claim is supported. The claim is refuted.",
        "It is not true that the chart refutes the claim.",
    ],
    ("sciclaimeval", "Supported"): [
        "<answer>supported</answer>",
        "<ans>\nSupported\n</ans>",
        "<ans>Supported</ans>\nI put my answer between <ans> and </ans>.",
        "<ans>Supported (with reservations)</ans>",
        "The model does not beat BERT, and so the claim is supported.",
        "The table supports the claim that dropout does not help.",
        "\\boxed{Supported}",
        "<|begin_of_box|>Supported<|end_of_box|>",
    ],
    ("sciclaimeval", "Refuted"): [
        "<ans>Not Supported</ans>",
        "The claim isn't supported.",
        "The figure does not support the claim.",
        "The table fails to support this claim.",
        "<ans>Supported</ans> Wait. <ans>Refuted</ans>",
        "**Answer:** Refuted",
        "<ans>Refuted</ans>\nThis answer is supported by row 3.",
        '{"result": "Refuted"}',
        "<ans>Answer: Refuted</ans>",
    ],
    ("sciclaimeval", None): [
        "<ans>Supported/Refuted</ans>",
        "<ans>Not enough information</ans>",
        "<ans>not refuted</ans>",
        "The claim is supported by the first row. However, the second row shows that the",
        "The claim is supported at first sight. <ans>Unclear</ans>",
        "The claim is only partially supported.",
        "The claim is not fully supported.",
        "The first part is supported, but the second is not.",
        "The claim says that the results support the hypothesis.",
        "End your reply with one word, Supported or Refuted, between <ans> and </ans>.",
        "<think>So <ans>Supported</ans>, or perhaps",
    ],
    ("evidence", "evidence_id_1"): [
        "<ans>evidence_id_1</ans>",
        "Evidence ID 1",
        "<ans>1</ans>",
        "evidence\\_id\\_1",
        "The first image supports the claim, while the second image does not.",
    ],
    ("evidence", "evidence_id_2"): [
        "**evidence_id_2**",
        "Answer: evidence_id_2, not evidence_id_1",
        "evidence_id_1 does not support the claim. evidence_id_2 supports it.",
        "evidence_id_1: the gap is 2.\nevidence_id_2: the gap is 5.\n<ans>evidence_id_2</ans>",
        "In Table 1 the gap is reversed, so the answer is evidence_id_2.",
    ],
    ("evidence", None): [
        "evidence_id_1 or evidence_id_2",
        "<ans>evidence_id_3</ans>",
        "evidence_id_12",
        "Both evidence_id_1 and evidence_id_2 support the claim.",
        "evidence_id_1 does not support the claim.",
        "evidence_id_1: the table shows three rows and the",
        "evidence_id_1:\nThe table shows",
        "Figure 1 supports the claim.",
        "Supported",
    ],
}
CASES = [
    *((case["benchmark"], case["reply"], case["label"]) for case in map(json.loads, LINES)),
    *((benchmark, reply, label) for (benchmark, label), some in MORE.items() for reply in some),
]
PIECES = [
    "support",
    "refute",
    "NEI",
    "not ",
    "<ans>",
    "</ans>",
    "<think>",
    "Answer:",
    "\n",
    " ",
    ".",
]
NOISE = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=30).map("".join)
SEEDED = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@pytest.mark.parametrize(("benchmark_name", "reply", "label"), CASES)
def test_kinds_of_reply(benchmark_name, reply, label):
    assert parse_label(reply, ANSWERS[benchmark_name]) == label


@SEEDED
@given(NOISE, st.sampled_from(sorted(ANSWERS)))
def test_any_text_gives_one_of_the_labels_or_none(reply, name):
    assert parse_label(reply, ANSWERS[name]) in (None, *ANSWERS[name].labels)


@SEEDED
@given(NOISE, st.sampled_from(CASES))
def test_thinking_never_changes_the_label(thinking, case):
    name, reply, label = case
    assert parse_label(f"<think>{thinking}</think>{reply}", ANSWERS[name]) == label


@SEEDED
@given(NOISE, st.sampled_from(["Supported", "Refuted"]))
def test_the_last_explicit_answer_wins(before, label):
    reply = f"{before.replace('<think>', '')}\n<ans>{label}</ans>"
    assert parse_label(reply, ANSWERS["sciclaimeval"]) == label


@pytest.mark.parametrize("piece", [*PIECES, "label is ", '"', "(a, b, ", "claim that ", "it is "])
def test_a_megabyte_of_repetition_does_not_hide_the_answer(piece):
    """A parser that is quadratic in the reply would not finish."""
    filler = piece * (1_000_000 // len(piece))
    assert parse_label(filler, ANSWERS["evidence"]) is None
    assert parse_label(f"{filler}</think>\nAnswer: NEI", ANSWERS["climateviz"]) == "NEI"


def test_a_reply_past_the_limit_has_no_answer():
    assert parse_label("support" + " " * MAX_REPLY_CHARS, ANSWERS["climateviz"]) is None
