"""The usual words for a verdict, for benchmarks to build their answers from."""

from lm_eval_claimtasks.answers import Answers, Meaning


def verdicts(
    support: str, refute: str, undecided: str | None = None, marker: str | None = None
) -> Answers:
    """With two labels, "not supported" is an answer."""
    third = {Meaning.NOT_ENOUGH_INFO: undecided} if undecided else {Meaning.NOT_SUPPORT: refute}
    return Answers({Meaning.SUPPORT: support, Meaning.REFUTE: refute, **third}, marker)


def choices(first: str, second: str, marker: str | None = None) -> Answers:
    return Answers({Meaning.FIRST: first, Meaning.SECOND: second}, marker)
