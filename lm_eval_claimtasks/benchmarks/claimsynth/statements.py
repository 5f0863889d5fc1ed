"""A claim as a sentence and a test of the evidence, and the search for one that tells two apart."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Generic, TypeVar

Shown = TypeVar("Shown")

# None means too close to call. Such a claim is never used.
Truth = bool | None

PROPOSALS = 40


@dataclass(frozen=True)
class Statement(Generic[Shown]):
    text: str
    holds: Callable[[Shown], Truth]


def clearly_positive(amount: int | Fraction, margin: int) -> Truth:
    return None if -margin < amount < margin else amount > 0


def telling_apart(
    propose: Callable[[], Statement[Shown]], supporting: Shown, refuting: Shown
) -> str | None:
    """A proposed sentence that is clearly true of one piece of evidence and false of the other."""
    for _ in range(PROPOSALS):
        statement = propose()
        if statement.holds(supporting) is True and statement.holds(refuting) is False:
            return statement.text
    return None
