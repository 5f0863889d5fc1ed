"""The keys and values of all prompts and replies, each in a run of slots of its own length."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from lm_eval_claimtasks.engines.vlm.decoder import Layer
from lm_eval_claimtasks.engines.vlm.prompts import Integers

SCRATCH = 0
"""The slot that the padding of a batch writes to."""


@dataclass(eq=False)
class Extent:
    room: int
    start: int = 0
    stored: int = 0

    def slots(self, first: int, end: int) -> Integers:
        return np.arange(self.start + first, self.start + end)


class Arena:
    def __init__(self, size: int) -> None:
        self.size = size
        """In tokens. It grows only for a lone reply that needs more."""
        self._layers: dict[int, torch.Tensor] = {}

    def store(self, layer: Layer, slots: torch.Tensor, copies: torch.Tensor | None) -> torch.Tensor:
        """Write the layer's new tokens, then copy [from or to, slot]. Returns all of its slots."""
        if layer.index not in self._layers:
            self._layers[layer.index] = self._allocate(layer.memory)
        memory = self._layers[layer.index]
        words = _words(memory)
        words.index_copy_(0, slots.to(memory.device), _words(layer.memory))
        if copies is not None:
            sources, targets = copies.to(memory.device)
            words.index_copy_(0, targets, words.index_select(0, sources))
        return memory

    def place(self, new: Sequence[Extent], held: Iterable[Extent]) -> None:
        """Put each new extent in the first gap between the held ones that has room."""
        ordered = sorted(held, key=lambda extent: extent.start)
        bounds = [Extent(1, SCRATCH), *ordered, Extent(0, self.size + 1)]
        gaps = [
            Extent(room, before.start + before.room)
            for before, after in pairwise(bounds)
            if (room := after.start - before.start - before.room)
        ]
        for extent in new:
            if not (gap := next((gap for gap in gaps if gap.room >= extent.room), None)):
                self.pack([*ordered, *new])
                return
            extent.start = gap.start
            gap.start += extent.room
            gap.room -= extent.room

    def pack(self, extents: Sequence[Extent]) -> None:
        """Lay the extents end to end, each with the room that it now asks for."""
        sources = np.concatenate([extent.slots(0, extent.stored) for extent in extents])
        end = SCRATCH + 1
        for extent in extents:
            extent.start, end = end, end + extent.room
        targets = np.concatenate([extent.slots(0, extent.stored) for extent in extents])
        self.size = max(self.size, end - 1)
        moves = torch.from_numpy(np.stack([sources, targets]))
        for index, memory in self._layers.items():
            moves = moves.to(memory.device)
            kept = _words(memory).index_select(0, moves[0])
            if len(memory) <= self.size:
                self._layers[index] = self._allocate(memory)
            _words(self._layers[index]).index_copy_(0, moves[1], kept)

    def _allocate(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_empty(self.size + 1, *like.shape[1:])


def _words(memory: torch.Tensor) -> torch.Tensor:
    """Indexing goes an element at a time, so make the elements wide."""
    return memory.flatten(1).view(torch.int64)
