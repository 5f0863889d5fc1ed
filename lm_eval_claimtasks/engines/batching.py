"""Continuous batching: as soon as a sequence is finished, the next item takes its place."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import Protocol, TypeVar

from more_itertools import peekable

Item = TypeVar("Item", contravariant=True)
Result = TypeVar("Result", covariant=True)

# A step with a prefill costs more, so a full batch shrinks to this share and then admits several.
_REFILL_AT = 7 / 8


class Admission(Enum):
    ADDED = auto()
    NEXT_STEP = auto()
    """This step has enough to prefill."""
    FULL = auto()


class ContinuousBatch(Protocol[Item, Result]):
    def __len__(self) -> int:
        """How many items are unfinished."""

    def add(self, item: Item) -> Admission:
        """An empty batch takes any item."""

    def step(self) -> Iterable[Result]:
        """Generate one token for each sequence. Those that finish leave the batch."""


def keep_full(
    batch: ContinuousBatch[Item, Result], items: Iterable[Item], max_size: int
) -> Iterator[Result]:
    waiting = peekable(items)
    refill_at = max_size
    while len(batch) or waiting:
        if len(batch) <= refill_at:
            is_full = _fill(batch, waiting, max_size) is Admission.FULL
            refill_at = int(len(batch) * _REFILL_AT) if is_full else max_size
        yield from batch.step()


def _fill(
    batch: ContinuousBatch[Item, Result], waiting: "peekable[Item]", max_size: int
) -> Admission:
    """Add items until one is refused or none is left. Returns the last answer."""
    while waiting:
        admission = batch.add(waiting.peek()) if len(batch) < max_size else Admission.FULL
        if admission is not Admission.ADDED:
            return admission
        next(waiting)
    return Admission.ADDED
