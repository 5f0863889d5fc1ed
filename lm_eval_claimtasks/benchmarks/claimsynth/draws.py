"""Random draws that are the same on every machine."""

import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

Drawn = TypeVar("Drawn")


class Draws:
    """A stream named by `keys`. Of `random`, Python keeps only `random()` stable over versions."""

    def __init__(self, *keys: int | str) -> None:
        self._random = random.Random("/".join(map(str, keys))).random

    def below(self, count: int) -> int:
        # Scaling by a power of two is exact, so nothing is rounded.
        return int(self._random() * 2**53) * count >> 53

    def between(self, low: int, high: int, step: int = 1) -> int:
        """One of `low`, `low + step`, ... up to and including `high`."""
        return low + step * self.below((high - low) // step + 1)

    def pick(self, items: Sequence[Drawn]) -> Drawn:
        return items[self.below(len(items))]

    def sample(self, items: Iterable[Drawn], count: int) -> list[Drawn]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in range(count)]

    def shuffled(self, items: Iterable[Drawn]) -> list[Drawn]:
        order = list(items)
        for last in range(len(order) - 1, 0, -1):
            other = self.below(last + 1)
            order[last], order[other] = order[other], order[last]
        return order

    def names(self, stems: Sequence[str], endings: Sequence[str], count: int) -> list[str]:
        """Invented names that share neither stem nor ending, so that none is taken for another."""
        parts = zip(self.sample(stems, count), self.sample(endings, count), strict=True)
        return [stem + ending for stem, ending in parts]
