"""Phrases as models write them: in any case, with spaces, underscores or hyphens between words."""

import re
from collections.abc import Iterable
from functools import lru_cache

from lm_eval_claimtasks.core.answers import Answers

_BETWEEN_WORDS = r"(?:\\?_|[ -])"  # Markdown escapes an underscore with a backslash.


def plain(written: str) -> str:
    """The one form of all the ways to write a phrase."""
    return re.sub(rf"(?<=\w){_BETWEEN_WORDS}(?=\w)", " ", written.lower()).replace("’", "'")


def any_of(phrases: Iterable[str]) -> str:
    """A pattern for these phrases, to be used with `re.IGNORECASE`. The longest one matches."""
    longest_first = sorted({plain(phrase) for phrase in phrases}, key=lambda p: (-len(p), p))
    patterns = [_BETWEEN_WORDS.join(map(re.escape, each.split(" "))) for each in longest_first]
    return "|".join(patterns).replace("'", "['’]")


@lru_cache
def label_names(answers: Answers) -> dict[str, str]:
    """By each plain name that is an answer, its label. A label outranks another's usual names."""
    names = {plain(name): words.label for words in answers.words for name in words.names}
    return names | {plain(label): label for label in answers.labels}


def label_shorthands(answers: Answers) -> dict[str, str]:
    return {plain(short): words.label for words in answers.words for short in words.shorthands}
