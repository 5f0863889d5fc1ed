"""The plain ways to give an answer, as an ordered table of patterns.

Do not add a rule for prose. A reply that no rule reads costs one follow-up request, whereas a
rule that misreads one costs a score.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.scoring.spellings import any_of, label_names, label_shorthands

ASKED_FORMAT = "asked_format"

# Markdown, quotation marks and LaTeX around a word.
_OPEN = r"""(?:[\s*_`"'“‘\[(#>$-]|\\(?:boxed|text\w*)\{){0,20}?"""
_CLOSE = r"""[*_`"'”’\])}$]{0,8}+"""
# An answer ends its line, its tag or its clause. "Support vector machines" is none.
_END = r"(?=[ \t]*+(?:$|[.,;!(<]|[-–—]+ |[–—]|: \w+ \w)| because\b)"
# In a sentence, only a reason may follow the label. "True for 1990" is no answer.
_FULL_STOP = r"(?=\.|$|,? because |, (?:as|since|which) )"
_SENTENCE_START = r"(?:^|(?<=[.!?] ))"
_EVIDENCE = r"(?:chart|table|figure|image|data|evidence)"


@dataclass(frozen=True)
class Rule:
    name: str
    pattern: re.Pattern[str]
    """Its group `label` is unset where it finds an answer's place with no label in it."""


@lru_cache
def rules(answers: Answers) -> list[Rule]:
    """The first rule that matches anywhere in a reply decides it."""
    name = rf"(?P<label>{any_of(label_names(answers))}){_CLOSE}"
    answer = rf"{_OPEN}{name}{_END}"
    # In a choice, a label with text after it may be a heading over that image's description.
    opening = rf"\A{_OPEN}{name}\W*\Z" if answers.is_choice else rf"\A{answer}"
    heading = r"(?:the |my )?(?:final |correct )?(?:answer|label|verdict)"
    patterns = {
        # "<ans>Yes</ans>", or "Yes" where the prompt asks for the label alone
        ASKED_FORMAT: _after_marker(answers.marker, answers) if answers.marker else opening,
        # "<answer>Yes</answer>"
        "answer_tag": rf"<(?:ans|answer|label)>(?:{answer})?",
        # "**Final answer:** Yes", "The answer is yes."
        "answer_line": (
            rf"{_SENTENCE_START}[ *_#>-]{{0,8}}+{heading}[*_]{{0,3}}"
            rf"(?: is:?| ?[:：]|[ \t]*$)(?:{answer})?"
        ),
        # '{"label": "Yes"}', but not in a list, whose objects are facts or parts of the claim
        "json_label": rf"""\A[^\[]*?["'](?:answer|label|verdict)["']\s*:{answer}""",
        # "Yes. The line rises."
        "opening_label": opening,
        # "The claim is true.", "The claim is borne out by the table."
        "opening_sentence": (
            rf"\A{_OPEN}the (?:claim|statement) is {_OPEN}{name}"
            rf"(?: by the {_EVIDENCE})?{_FULL_STOP}"
        ),
        # "The chart bears out the claim."
        "opening_verb": rf"\A{_OPEN}the {_EVIDENCE} {_OPEN}{name} the claim{_FULL_STOP}",
    }
    flags = re.IGNORECASE | re.MULTILINE
    return [Rule(rule, re.compile(pattern, flags)) for rule, pattern in patterns.items()]


def _after_marker(marker: str, answers: Answers) -> str:
    if marker.startswith("<"):
        place = re.escape(marker)
    else:
        words = any_of([marker.strip("#: ")])
        place = (
            rf"{_SENTENCE_START}[ *_#>-]{{0,8}}+(?:final )?{words}[*_]{{0,3}}(?: ?[:：]|[ \t]*$)"
        )
    names = any_of([*label_names(answers), *label_shorthands(answers)])
    return rf"{place}(?:{_OPEN}(?:the claim is )?(?P<label>{names}){_CLOSE}{_END})?"
