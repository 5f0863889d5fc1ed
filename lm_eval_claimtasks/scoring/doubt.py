"""Whether the words around an answer might change it.

These checks are crude on purpose. They never choose a label: doubt only leads to a follow-up.
"""

import re
from collections import defaultdict
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.scoring.spellings import any_of, label_names, plain

_SECOND_THOUGHTS = re.compile(
    r"""
    \? | ~~
    | \A[^\w.\n]*(?:or|if|unless|when|for|only|is|was|seems)\b        # It qualifies the answer.
    | \A\W*(?:but|however)\b
    | (?:\A|[^\w\s])\s*+(?:no|nope)[,.!:]                             # "No," but not "(no. 4)"
      (?!\ ?\d)
    | (?:\A|[^\w\s])\s*+(?:that|this)(?:\ answer)?(?:\ is|\ was|['’]s)\ (?:wrong|incorrect|not)\b
    | \b(?: (?-i:I)|my|me|let['’]s                                    # The model speaks of itself.
          | wait|actually|(?-i:[Hh]mm+)|oops|sorry|oh|ah|maybe|perhaps|probably
          | (?:hold|hang)\ on|never\ ?mind|scratch|strike\ that|disregard|ignore
          | correction|corrected|revised|edit|update|typo|mistake|misread|backwards?
          | re-?(?:read|check|exam|consider|flect)\w*|(?:look|check)\w*\ again
          | second\ (?:look|thoughts?)|closer
          | partly|partial(?:ly)?|(?:part|step)\ \d )\b
    """,
    re.IGNORECASE | re.VERBOSE,
)
_SUPPOSITION = re.compile(
    r"""
    \b(?:if|unless|suppose|example|format\ is)\b | \A\W*(?:had|were)\b
    | (?:not|n['’]t)(?:\ (?:be|answer|say|write))?\W*\Z
    """,
    re.IGNORECASE | re.VERBOSE,
)
_NEGATION = r"(?:\bnot|n['’]t|\bno|\bnever)(?: be| \w+ly)? "


def is_supposed(lead_in: str) -> bool:
    """Whether the start of an answer's sentence makes it a supposition, or denies it."""
    return bool(_SUPPOSITION.search(lead_in))


def might_change(label: str, following: str, answers: Answers) -> bool:
    """Whether the text after an answer hesitates, points to another label, or denies this one."""
    if _SECOND_THOUGHTS.search(following):
        return True
    pattern, pointed_to = _mentions(answers)
    for mention in pattern.finditer(following):
        agrees = label in pointed_to.get(plain(mention["phrase"]), ())
        if agrees == bool(mention["negation"]):
            return True
    return False


@lru_cache
def _mentions(answers: Answers) -> tuple[re.Pattern[str], dict[str, set[str]]]:
    """A pattern for every name, cue and word of doubt, and the labels that each points to."""
    pointed_to: dict[str, set[str]] = defaultdict(set)
    for words in answers.words:
        for cue in words.cues:
            pointed_to[plain(cue)].add(words.label)
    for name, label in label_names(answers).items():
        pointed_to[name] = {label}
    phrases = any_of([*pointed_to, *answers.doubts])
    pattern = rf"(?P<negation>{_NEGATION})?(?<!\w)(?P<phrase>{phrases})(?!\w)"
    return re.compile(pattern, re.IGNORECASE | re.ASCII), dict(pointed_to)
