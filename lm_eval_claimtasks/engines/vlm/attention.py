"""Attention for many sequences of unequal length at once, each over its own slots of the arena."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.engines.vlm.decoder import Layer
from lm_eval_claimtasks.engines.vlm.kernels import Bounds, has_ragged_kernels, ragged_attention
from lm_eval_claimtasks.engines.vlm.prompts import Integers

# Attending in blocks bounds the masks, and skips most of what they would hide.
_BLOCK = 256


@dataclass(frozen=True)
class Span:
    """A sequence whose last tokens are new."""

    start: int
    length: int
    ahead: Integers
    """For each new token, how many later ones it attends to."""


class NewestTokens:
    """One query a sequence. On a GPU nothing here waits for a value, so it can be captured."""

    def __init__(self, starts: torch.Tensor, lengths: torch.Tensor) -> None:
        self._bounds = cache(partial(_newest_bounds, starts, lengths))

    def __call__(self, layer: Layer, memory: torch.Tensor) -> torch.Tensor:
        count, heads, width = layer.query.shape
        # Heads that share their keys pass as that many queries, so no key is read twice.
        queries = layer.query.reshape(count, memory.shape[2], -1, width)
        sharing = queries.shape[2]
        bounds = self._bounds(layer.window, sharing, memory.device)
        if has_ragged_kernels(memory.device):
            folded = queries.transpose(1, 2).flatten(0, 1)
            output = ragged_attention(folded, memory[:, 0], memory[:, 1], bounds, layer.scale)
            return output.view(count, sharing, -1, width).transpose(1, 2).reshape(count, heads, -1)
        keys, values = memory.permute(1, 2, 0, 3)[:, None]
        outputs = [
            scaled_dot_product_attention(
                query, keys[:, :, seen], values[:, :, seen], scale=layer.scale
            )
            for query, seen in zip(queries[:, None], bounds, strict=True)
        ]
        return torch.cat(outputs).flatten(1, 2)


def _newest_bounds(
    starts: torch.Tensor,
    lengths: torch.Tensor,
    window: int | None,
    sharing: int,
    device: torch.device,
) -> Any:
    ends = starts + lengths
    lengths = lengths.clamp(max=window) if window else lengths
    if has_ragged_kernels(device):
        queries = torch.arange(len(starts) + 1, device=device) * sharing
        return Bounds.of(queries, ends - lengths, lengths, sharing, device)
    return list(map(slice, (ends - lengths).tolist(), ends.tolist()))


class NewSpans:
    """Any number of queries a sequence."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._is_causal = not any(span.ahead.any() for span in spans)
        self._bounds = cache(partial(_span_bounds, spans))
        self._blocks = cache(lambda *kind: list(_blocks(spans, *kind)))

    def __call__(self, layer: Layer, memory: torch.Tensor) -> torch.Tensor:
        if self._is_causal and has_ragged_kernels(memory.device):
            bounds = self._bounds(memory.device)
            keys, values = memory.unbind(1)
            return ragged_attention(
                layer.query, keys, values, bounds, layer.scale, True, layer.window
            )
        # [key-value head, head that shares it, token, width]
        queries = torch.unflatten(layer.query, 1, (memory.shape[2], -1)).permute(1, 2, 0, 3)
        shared = memory.permute(1, 2, 0, 3)[:, :, None]
        keys, values = shared.expand(-1, -1, queries.shape[1], -1, -1)
        outputs = [
            scaled_dot_product_attention(
                queries[:, :, own], keys[:, :, seen], values[:, :, seen], mask, scale=layer.scale
            ).permute(2, 0, 1, 3)
            for own, seen, mask in self._blocks(layer.window, memory.device)
        ]
        return torch.cat(outputs).flatten(1, 2)


def _span_bounds(spans: Sequence[Span], device: torch.device) -> Bounds:
    counts = [len(span.ahead) for span in spans]
    starts, lengths = torch.tensor([(span.start, span.length) for span in spans]).T
    return Bounds.of(torch.tensor([0, *counts]).cumsum(0), starts, lengths, max(counts), device)


def _blocks(
    spans: Sequence[Span], window: int | None, device: torch.device
) -> Iterator[tuple[slice, slice, torch.Tensor]]:
    """Each block's queries, its slots, and which of the slots each query sees."""
    done = 0
    for span in spans:
        own = np.arange(span.length - len(span.ahead), span.length)
        firsts = np.maximum(own - (window or span.length) + 1, 0)
        limits = span.start + np.stack([firsts, own + span.ahead])
        for block in torch.split(torch.from_numpy(limits), _BLOCK, dim=1):
            seen = slice(int(block.min()), int(block.max()) + 1)
            slots = torch.arange(seen.start, seen.stop, device=device)
            first, last = block.to(device)[:, :, None]
            yield slice(done, done + len(first)), seen, (first <= slots) & (slots <= last)
            done += len(first)
