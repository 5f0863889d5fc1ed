"""The KV cache. Each sequence has one run of consecutive slots, and a slot holds one token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from lm_eval_claimtasks.engines.vlm.prompter import Integers
from lm_eval_claimtasks.engines.vlm.text_model import AttentionCall

SCRATCH_SLOT = 0
"""Where the padding of a CUDA graph's batch writes. No sequence is given it."""
_FIRST_SLOT = SCRATCH_SLOT + 1


@dataclass(eq=False)
class Allocation:
    capacity: int
    start: int = 0
    stored: int = 0
    """How many of its slots hold a token."""

    def slots(self, first: int, end: int) -> Integers:
        return np.arange(self.start + first, self.start + end)


class KVCache:
    def __init__(self, size: int) -> None:
        self.size = size
        """In tokens. It grows only for a lone sequence that needs more."""
        self._layers: dict[int, torch.Tensor] = {}
        """Each is [slot, key or value, key-value head, width]."""

    def update(
        self, call: AttentionCall, slots: torch.Tensor, copies: torch.Tensor | None
    ) -> torch.Tensor:
        """Write a layer's new tokens to `slots`, copy prefixes, and return the layer's cache.

        `copies` has two rows: the slots to copy from, and the slots to copy to.
        """
        if call.new_kv is None:
            return self._layers[call.cache_layer]
        if call.cache_layer not in self._layers:
            self._layers[call.cache_layer] = self._empty_layer(call.new_kv)
        layer = self._layers[call.cache_layer]
        words = _as_words(layer)
        words.index_copy_(0, slots.to(layer.device), _as_words(call.new_kv))
        if copies is not None:
            sources, targets = copies.to(layer.device)
            words.index_copy_(0, targets, words.index_select(0, sources))
        return layer

    def place(self, new: Sequence[Allocation], held: Iterable[Allocation]) -> None:
        """Put each new allocation in the first gap that fits it. If none does, compact."""
        in_order = sorted(held, key=lambda allocation: allocation.start)
        gaps, free_from = [], _FIRST_SLOT
        for allocation in in_order:
            if allocation.start > free_from:
                gaps.append(Allocation(allocation.start - free_from, free_from))
            free_from = allocation.start + allocation.capacity
        gaps.append(Allocation(_FIRST_SLOT + self.size - free_from, free_from))
        for allocation in new:
            gap = next((gap for gap in gaps if gap.capacity >= allocation.capacity), None)
            if gap is None:
                self.compact([*in_order, *new])
                return
            allocation.start = gap.start
            gap.start += allocation.capacity
            gap.capacity -= allocation.capacity

    def compact(self, allocations: Sequence[Allocation]) -> None:
        """Lay the allocations end to end, each with the capacity that it now asks for."""
        sources = np.concatenate([each.slots(0, each.stored) for each in allocations])
        end = _FIRST_SLOT
        for allocation in allocations:
            allocation.start = end
            end += allocation.capacity
        targets = np.concatenate([each.slots(0, each.stored) for each in allocations])
        self.size = max(self.size, end - _FIRST_SLOT)
        moves = torch.from_numpy(np.stack([sources, targets]))
        for index, layer in self._layers.items():
            moves = moves.to(layer.device)
            kept = _as_words(layer).index_select(0, moves[0])
            if len(layer) < _FIRST_SLOT + self.size:
                self._layers[index] = self._empty_layer(layer)
            _as_words(self._layers[index]).index_copy_(0, moves[1], kept)

    def _empty_layer(self, like: torch.Tensor) -> torch.Tensor:
        return like.new_empty(_FIRST_SLOT + self.size, *like.shape[1:])


def _as_words(kv: torch.Tensor) -> torch.Tensor:
    """Indexing copies an element at a time, so it is faster on 64-bit elements."""
    return kv.flatten(1).view(torch.int64)
