"""The usual words for a verdict, for benchmarks to build their answers from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product

from lm_eval_claimtasks.core.answers import Answers, Words


def _phrases(*slots: str) -> tuple[str, ...]:
    """Every way to take one of the alternatives in each slot."""
    return tuple(" ".join(words) for words in product(*(slot.split("|") for slot in slots)))


_SUPPORT = _phrases("support|supports|supported|entailed")
_TRUE = _phrases(
    "true|correct|accurate|valid|consistent|verified|confirmed|confirms|confirm|holds|hold"
)
_REFUTE = _phrases("refute|refutes|refuted|contradicted")
_FALSE = (
    *_phrases(
        "false|untrue|incorrect|inaccurate|invalid|inconsistent|wrong|contradicts|contradict"
    ),
    *_phrases("not right|fails"),
    *_phrases("shows|show|says", "the opposite|otherwise"),
)
_NOT_SUPPORTED = _phrases("not supported|not entailed|does not support|do not support")
_NOT_TRUE = _phrases("not true|not correct|not accurate")
_UNDECIDED = (
    "NEI",
    *_phrases("not enough|insufficient|not sufficient", "info|information|evidence|data"),
    *_phrases("does not", "provide|contain|give|have", "enough|sufficient", "information|data"),
    *_phrases("neither", "supports|supported|confirms", "nor", "refutes|refuted|contradicts"),
)
_NEITHER = _phrases("does not", "support|confirm", "or", "refute|contradict")
_EVIDENCE = "image|table|figure|version|one"


def verdicts(
    support: str,
    refute: str,
    undecided: str | None = None,
    marker: str | None = None,
    also: Mapping[str, Sequence[str]] | None = None,
) -> Answers:
    """`also` gives more names, by label. With two labels, "not supported" is an answer."""
    words = [Words(support, _SUPPORT, _TRUE)]
    if undecided:
        words += [Words(refute, _REFUTE, _FALSE), Words(undecided, _UNDECIDED, _NEITHER)]
    else:
        words += [Words(refute, _REFUTE + _NOT_SUPPORTED, _FALSE + _NOT_TRUE)]
    named = (replace(w, names=(*w.names, *(also or {}).get(w.label, ()))) for w in words)
    return Answers(tuple(named), marker)


def choices(first: str, second: str, marker: str | None = None) -> Answers:
    """For a choice between two pieces of evidence, of which one supports the claim."""
    words = _choice(first, "1", "first"), _choice(second, "2", "second")
    reversals = _phrases("the other", _EVIDENCE, "supports|is right|is correct")
    reversals += _phrases("choose|pick", "the other")
    return Answers(words, marker, is_choice=True, reversals=reversals)


def _choice(label: str, number: str, ordinal: str) -> Words:
    names = (*_phrases("evidence|image", number), *_phrases("the", ordinal, _EVIDENCE))
    any_name = "|".join((label, *names))
    predicates = _phrases(any_name, "supports|matches|is the one that supports") + _phrases(
        "supported by", any_name
    )
    return Words(label, names, predicates, (number, ordinal))
