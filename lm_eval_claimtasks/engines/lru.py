"""A cache that forgets the least recently used values once their total size passes a limit."""

from collections import OrderedDict
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class LRUCache(Generic[K, V]):
    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._total_size = 0
        self._values_and_sizes: OrderedDict[K, tuple[V, int]] = OrderedDict()

    def get(self, key: K) -> V | None:
        if key not in self._values_and_sizes:
            return None
        self._values_and_sizes.move_to_end(key)
        return self._values_and_sizes[key][0]

    def put(self, key: K, value: V, size: int = 1) -> None:
        """For a key that `get` did not find. The newest value is kept whatever its size."""
        while self._values_and_sizes and self._total_size + size > self._max_size:
            _, (_, oldest_size) = self._values_and_sizes.popitem(last=False)
            self._total_size -= oldest_size
        self._values_and_sizes[key] = value, size
        self._total_size += size
