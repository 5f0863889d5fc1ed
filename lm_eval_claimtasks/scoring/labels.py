"""The label that a reply gives, by the rules in docs/labels.md. In doubt there is none."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.scoring.plain_text import plain_text
from lm_eval_claimtasks.scoring.sentences import OWN, SO, asserted, denies, plain_verdict
from lm_eval_claimtasks.scoring.thinking import drop_thinking

_NO_ANSWER, _PROSE, _HEADED, _ASKED_FOR = range(4)  # From the loosest form to the strictest.

_NEXT_EXAMPLE = re.compile(r"\n(?:caption:(?:.*\n){1,60}?claim:|claim:.*\n(?:answer: )?NAME)")
_STEP = re.compile(r"\W*(\d+[.)] )?((?:step|((?:claim )?PART|claim)) ?\d+(?= ?[:.(-]|$))?\W*")


class _Statement(NamedTuple):
    text: str
    form: int = _NO_ANSWER
    label: str | None = None
    """Its index. An answer may have none, as in "Answer: unknown"."""
    concludes: bool = False


@lru_cache  # Most replies are one of a few words.
def parse_label(text: str, answers: Answers, cut_off: bool = False) -> str | None:
    said = list(_statements(plain_text(drop_thinking(text, cut_off), answers), answers))
    last = {statement.form: at for at, statement in enumerate(said)}
    at = last.get(_ASKED_FOR, -1)
    if not cut_off and (at < 0 or not said[at].label):
        closing = len(said) - 1
        at = closing if last.get(_PROSE) == closing else max(at, last.get(_HEADED, -1))
    if at < 0 or not (label := said[at].label):
        return None
    answer, rivals = said[at], said[at:]
    if answer.form != _ASKED_FOR:
        if any(re.match(r"(?:but|however|yet)\b", next_one.text) for next_one in rivals[1:2]):
            return None
        if not answer.concludes:
            rivals += [s for s in said[:at] if answer.form == _PROSE or s.form >= answer.form]
    if any(s.label not in (None, label) or denies(s.text, label) for s in rivals):
        return None
    return answers.labels[int(label)]


def _statements(text: str, answers: Answers) -> Iterator[_Statement]:
    """Those since the reply last took something back. A verdict on a step has no label."""
    _, retracted, text = text.rpartition("WAIT")
    # A base model answers, then makes up more claims and answers those.
    own = _NEXT_EXAMPLE.split(text, maxsplit=1)[0]
    text = own if own.startswith("NAME") or "ANS NAME" in own else text
    lines = [start for line in text.split("\n") if (start := _STEP.match(line))]
    items, steps = ([n for n, line in enumerate(lines) if line[kind]] or [0] for kind in (1, 2))
    for number, line in enumerate(lines):
        item, step, part = line.groups()
        sentences = re.split(r"(?<=[.!?]) ", line.string[line.end() :])
        for place, sentence in enumerate(map(asserted, sentences)):
            if not sentence:
                continue
            said = _read(sentence, answers, not (retracted or number or place), len(sentences) == 1)
            if part and not (place and said.form == _ASKED_FOR):
                said = _Statement(sentence if "claim" in sentence else "")
            listed = item or step or items[0] <= number < items[-1]
            stands_out = said.form == _ASKED_FOR or said.concludes
            if steps[0] <= number < steps[-1] or (listed and not stands_out):
                said = said._replace(label=None)
            yield said


def _read(sentence: str, answers: Answers, opens: bool, own_line: bool) -> _Statement:
    _, marked, text = sentence.rpartition("ANS")
    verdict = plain_verdict(text := text.lstrip(" ,.:!-"))
    if marked or not verdict:
        form = _ASKED_FOR if marked else _HEADED if re.match(f"{OWN}answer:", text) else _NO_ANSWER
        return _Statement(text, form, verdict["label"] if verdict else None)
    if verdict["lead"] or verdict["bare"] is None:
        form = _PROSE
    elif verdict["heading"]:
        form = _HEADED
    elif answers.is_choice:
        form = _PROSE if own_line and not verdict["rest"] else _NO_ANSWER
    elif opens:
        form = _HEADED if answers.marker else _ASKED_FOR
    else:
        form = _HEADED if own_line and not verdict["rest"] else _PROSE
    concludes = re.search(rf"\b(?:{SO}|final|conclu\w+)\b", text[: verdict.start("label")])
    return _Statement(text, form, verdict["label"], bool(concludes))
