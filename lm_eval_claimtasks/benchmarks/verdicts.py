"""The usual words for a verdict, for benchmarks to build their answers from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lm_eval_claimtasks.core.answers import Answers, Meaning, Words


def _listed(text: str) -> tuple[str, ...]:
    return tuple(phrase.strip() for phrase in text.split(","))


_SUPPORT = _listed("support, supports, supported, entailed, true")
_REFUTE = _listed("refute, refutes, refuted, contradicted, false")
_NOT_SUPPORTED = _listed("not supported, unsupported, not entailed, not true")
_UNDECIDED = _listed(
    "NEI, not enough info, not enough information, not enough evidence, not enough data, "
    "insufficient information, insufficient evidence, insufficient data"
)

_AGREEMENT = _listed(
    "correct, right, accurate, valid, consistent, verified, confirms, confirmed, holds, hold, "
    "match, matches, agree, agrees, as claimed"
)
_DISAGREEMENT = _listed(
    "untrue, incorrect, wrong, inaccurate, invalid, inconsistent, contradict, contradicts, "
    "contradicting, contrary, opposite, otherwise, differs, fails, disproves"
)
_OBJECTION = _listed("but, however, though, although, yet, except, instead, not, none, nothing")
"""The ordinary language of a refutation, and a warning sign after any other answer."""
_UNCERTAINTY = _listed(
    "cannot, can't, not possible, impossible, unknown, unclear, uncertain, insufficient, "
    "inconclusive, neither"
)
_DOUBTS = (*_DISAGREEMENT, *_OBJECTION, *_UNCERTAINTY)


def verdicts(
    support: str,
    refute: str,
    undecided: str | None = None,
    marker: str | None = None,
    also: Mapping[str, Sequence[str]] | None = None,
) -> Answers:
    """`also` gives more names, by label. With two labels, "not supported" is an answer."""
    meanings = {support: Meaning.SUPPORT, refute: Meaning.REFUTE}
    if undecided:
        meanings[undecided] = Meaning.NOT_ENOUGH_INFO
    return answers_for(meanings, marker, also)


def answers_for(
    meanings: Mapping[str, Meaning | None],
    marker: str | None = None,
    also: Mapping[str, Sequence[str]] | None = None,
) -> Answers:
    """For any labels. One without a meaning is answered by its own name alone."""
    words = []
    for label, meaning in meanings.items():
        usual = _usual_words(label, meaning, has_two_labels=len(meanings) == 2)
        words.append(replace(usual, names=(*usual.names, *(also or {}).get(label, ()))))
    return Answers(tuple(words), marker, doubts=_DOUBTS)


def _usual_words(label: str, meaning: Meaning | None, has_two_labels: bool) -> Words:
    match meaning:
        case Meaning.SUPPORT:
            return Words(label, _SUPPORT, _AGREEMENT, meaning=meaning)
        case Meaning.REFUTE if has_two_labels:
            return Words(
                label, _REFUTE + _NOT_SUPPORTED, _DISAGREEMENT + _OBJECTION, meaning=meaning
            )
        case Meaning.REFUTE:
            cues = _DISAGREEMENT + _OBJECTION + _NOT_SUPPORTED
            return Words(label, _REFUTE, cues, meaning=meaning)
        case Meaning.NOT_ENOUGH_INFO:
            cues = _UNCERTAINTY + _OBJECTION + _NOT_SUPPORTED
            return Words(label, _UNDECIDED, cues, meaning=meaning)
        case _:
            return Words(label)


def choices(first: str, second: str, marker: str | None = None) -> Answers:
    """For a choice between two pieces of evidence, of which one supports the claim."""
    words = _choice(first, "1", "first"), _choice(second, "2", "second")
    return Answers(words, marker, is_choice=True, doubts=(*_DOUBTS, "other", "altered", "edited"))


def _choice(label: str, number: str, ordinal: str) -> Words:
    names = f"evidence {number}", f"image {number}", f"the {ordinal} image"
    return Words(label, names, cues=(ordinal,), shorthands=(number, ordinal))
