"""Continuous batching: a finished row makes way for the next item, and waits for no other row."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Protocol, TypeVar

from more_itertools import peekable

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)

# Reading new items is the dearer kind of pass, so a full batch takes in several at once.
_REFILL_AT = 7 / 8


class Admission(Enum):
    ADDED = auto()
    NEXT_STEP = auto()
    """This step has enough to read."""
    FULL = auto()


class Rows(Protocol[Item, Result]):
    def __len__(self) -> int:
        """How many items are unfinished."""

    def add(self, item: Item) -> Admission:
        """An empty batch takes any item."""

    def step(self) -> Iterable[Result]:
        """Give each row one more token. The rows that finish leave."""


def keep_full(batch: Rows[Item, Result], items: Iterable[Item], max_rows: int) -> Iterator[Result]:
    waiting = peekable(items)
    refill_at = max_rows
    while len(batch) or waiting:
        while len(batch) <= refill_at and waiting:
            admission = batch.add(waiting.peek()) if len(batch) < max_rows else Admission.FULL
            refill_at = int(len(batch) * _REFILL_AT) if admission is Admission.FULL else max_rows
            if admission is not Admission.ADDED:
                break
            next(waiting)
        yield from batch.step()
