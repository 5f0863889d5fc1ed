"""The label of a reply that is one plain answer, by the rules in docs/labels.md."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.reply import FAILED, STOP, Reply
from lm_eval_claimtasks.scoring.doubt import is_supposed, might_change
from lm_eval_claimtasks.scoring.label_rules import ASKED_FORMAT, rules
from lm_eval_claimtasks.scoring.spellings import label_names, label_shorthands, plain
from lm_eval_claimtasks.scoring.thinking import drop_thinking

_CONTROL_TOKEN = re.compile(r"<\|[^<>\n]{0,40}>|<end_of_\w+>|<turn\|>|</s>|[\u200b\u2060\ufeff\r]")
# A line that ends in a colon leads on to the next.
_SENTENCE_END = re.compile(r"[.!?]\W*\s|[^:\s]\s*\n")
_CLOSING_TAG = re.compile(r"\A\W{0,4}</?\w+>?")
_LEAD_IN_CHARS = 300


@dataclass(frozen=True)
class Reading:
    """What the rules make of one reply."""

    label: str | None = None
    rule: str | None = None
    """The name of the rule that read the label."""
    written: str = ""
    """The label as the reply spells it."""
    following: str = ""
    """The reply's text after that."""
    needs_follow_up: bool = False


_NO_ANSWER = Reading()
_IN_DOUBT = Reading(needs_follow_up=True)


def parse_label(text: str, answers: Answers, cut_off: bool = False) -> str | None:
    return read_label(text, answers, cut_off).label


def read_turn(reply: Reply, answers: Answers, is_follow_up: bool = False) -> Reading:
    """A first reply or a follow-up, with all that its backend said of it."""
    if reply.finish_reason == FAILED:
        return _NO_ANSWER
    if is_follow_up and reply.cut_off:
        # It was asked for the label alone, so that is the format that counts.
        answers = replace(answers, marker=None)
    if reply.finish_reason == STOP and reply.reasoning and not reply.text.strip():
        # A server can misfile a whole answer as reasoning. Only the asked-for format shows that.
        for text in (reply.reasoning, reply.reasoning.rstrip().rpartition("\n")[2]):
            if (reading := read_label(text, answers, cut_off=True)).label:
                return reading
    return read_label(reply.text, answers, reply.cut_off)


@lru_cache  # Most replies are one of a few words.
def read_label(text: str, answers: Answers, cut_off: bool = False) -> Reading:
    text = _CONTROL_TOKEN.sub("", drop_thinking(text, cut_off)).strip()
    for rule in rules(answers):
        if found := list(rule.pattern.finditer(text)):
            if not cut_off:
                return _checked(rule.name, found, answers)
            return _checked_if_cut_off(rule.name, found, answers)
    return _NO_ANSWER if cut_off else _IN_DOUBT


def _checked(rule: str, found: list[re.Match[str]], answers: Answers) -> Reading:
    """The last answer stands if the others agree with it, and the words around it leave it be."""
    last = found[-1]
    if not last["label"]:
        return _IN_DOUBT
    names = label_shorthands(answers) | label_names(answers)
    label = names.get(plain(last["label"]))
    given = {names.get(plain(each["label"])) for each in found if each["label"]}
    following = last.string[last.end("label") :]
    if label is None or len(given) > 1 or is_supposed(_lead_in(last)):
        return _IN_DOUBT
    if might_change(label, _CLOSING_TAG.sub("", following), answers):
        return _IN_DOUBT
    return Reading(label, rule, last["label"], following)


def _checked_if_cut_off(rule: str, found: list[re.Match[str]], answers: Answers) -> Reading:
    """A cut-off reply may be unmarked thinking, in which answers are only drafts.

    The asked-for format counts at the start of a sentence. Any other answer is followed up if it
    starts a line, and is no answer otherwise.
    """
    answered = [each for each in found if each["label"]]
    if rule == ASKED_FORMAT:
        stands_apart = any(not re.search(r"\w", _lead_in(each)) for each in answered)
        return _checked(rule, found, answers) if stands_apart else _NO_ANSWER
    starts_a_line = any(
        each.start() == 0 or each.string[each.start() - 1] == "\n" for each in answered
    )
    return _IN_DOUBT if starts_a_line else _NO_ANSWER


def _lead_in(answer: re.Match[str]) -> str:
    """The part of the answer's sentence that comes before it."""
    before = answer.string[max(0, answer.start() - _LEAD_IN_CHARS) : answer.start()]
    return str(_SENTENCE_END.split(before)[-1])
