"""Attention for many sequences of unequal length at once, each over its slots of the KV cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.engines.adapters import cuda_attention
from lm_eval_claimtasks.engines.adapters.cuda_attention import VarlenBounds
from lm_eval_claimtasks.engines.vlm.prompter import Integers
from lm_eval_claimtasks.engines.vlm.text_model import AttentionCall

# Attending in blocks of queries keeps the masks small, and skips most of what they would hide.
_BLOCK_QUERIES = 256


class DecodeAttention:
    """One query a sequence. On a GPU nothing here waits for a value, so it can be captured."""

    def __init__(self, starts: torch.Tensor, lengths: torch.Tensor) -> None:
        # Layers with the same window share these.
        self._bounds = cache(partial(_decode_bounds, starts, lengths))
        self._slices = cache(partial(_decode_slices, starts, lengths))

    def __call__(self, call: AttentionCall, cached: torch.Tensor) -> torch.Tensor:
        count, heads, width = call.query.shape
        kv_heads = cached.shape[2]
        group = heads // kv_heads
        # The heads that share a key-value head are passed as its queries, so no key is read twice.
        queries = call.query.reshape(count, kv_heads, group, width)
        if cuda_attention.is_available(cached.device):
            bounds = self._bounds(call.window, group, cached.device)
            flat = queries.transpose(1, 2).flatten(0, 1)
            output = cuda_attention.attend(flat, cached[:, 0], cached[:, 1], bounds, call.scale)
            return output.view(count, group, -1, width).transpose(1, 2).reshape(count, heads, -1)
        # A CPU thread takes a whole head. If there are too few, the group is split again.
        parts = group if kv_heads < torch.get_num_threads() else 1
        # All three are [key-value head, part of its group, query or slot, width].
        queries = queries.view(count, kv_heads, parts, -1, width)
        keys, values = cached.permute(1, 2, 0, 3)[:, :, None].expand(-1, -1, parts, -1, -1)
        outputs = [
            scaled_dot_product_attention(
                query, keys[:, :, slots], values[:, :, slots], scale=call.scale
            )
            for query, slots in zip(queries, self._slices(call.window), strict=True)
        ]
        return torch.stack(outputs).view(count, heads, -1)


def _visible(
    starts: torch.Tensor, lengths: torch.Tensor, window: int | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """The first slot that each sequence's newest token attends to, and the number of slots."""
    counts = lengths.clamp(max=window) if window else lengths
    return starts + lengths - counts, counts


def _decode_bounds(
    starts: torch.Tensor,
    lengths: torch.Tensor,
    window: int | None,
    group: int,
    device: torch.device,
) -> VarlenBounds:
    firsts, counts = _visible(starts, lengths, window)
    query_offsets = torch.arange(len(starts) + 1, device=device) * group
    return VarlenBounds.of(query_offsets, firsts, counts, group, device)


def _decode_slices(starts: torch.Tensor, lengths: torch.Tensor, window: int | None) -> list[slice]:
    firsts, counts = _visible(starts, lengths, window)
    pairs = zip(firsts.tolist(), counts.tolist(), strict=True)
    return [slice(first, first + count) for first, count in pairs]


@dataclass(frozen=True)
class PrefillSpan:
    """A sequence's slots, of which the last `len(lookahead)` have queries."""

    start: int
    length: int
    lookahead: Integers
    """For each query, how many later tokens it attends to in a layer with two-way images."""


@dataclass(frozen=True)
class _Block:
    queries: slice
    slots: slice
    mask: torch.Tensor
    """[query, slot]: True where the query attends to the slot."""


class PrefillAttention:
    """Any number of queries a sequence."""

    def __init__(self, spans: Sequence[PrefillSpan]) -> None:
        self._has_images = any(span.lookahead.any() for span in spans)
        self._bounds = cache(partial(_prefill_bounds, spans))
        self._blocks = cache(partial(_prefill_blocks, spans))

    def __call__(self, call: AttentionCall, cached: torch.Tensor) -> torch.Tensor:
        two_way = call.two_way_images and self._has_images
        if cuda_attention.is_available(cached.device) and not two_way:
            keys, values = cached.unbind(1)
            bounds = self._bounds(cached.device)
            return cuda_attention.attend(
                call.query, keys, values, bounds, call.scale, causal=True, window=call.window
            )
        # All three are [key-value head, head in its group, token, width].
        queries = torch.unflatten(call.query, 1, (cached.shape[2], -1)).permute(1, 2, 0, 3)
        group = queries.shape[1]
        keys, values = cached.permute(1, 2, 0, 3)[:, :, None].expand(-1, -1, group, -1, -1)
        outputs = []
        for block in self._blocks(call.window, two_way, cached.device):
            output = scaled_dot_product_attention(
                queries[:, :, block.queries],
                keys[:, :, block.slots],
                values[:, :, block.slots],
                block.mask,
                scale=call.scale,
            )
            outputs.append(output.permute(2, 0, 1, 3))
        return torch.cat(outputs).flatten(1, 2)


def _prefill_bounds(spans: Sequence[PrefillSpan], device: torch.device) -> VarlenBounds:
    counts = [len(span.lookahead) for span in spans]
    query_offsets = torch.tensor([0, *counts]).cumsum(0)
    starts = torch.tensor([span.start for span in spans])
    lengths = torch.tensor([span.length for span in spans])
    return VarlenBounds.of(query_offsets, starts, lengths, max(counts), device)


def _prefill_blocks(
    spans: Sequence[PrefillSpan], window: int | None, two_way: bool, device: torch.device
) -> list[_Block]:
    blocks = []
    queries_done = 0
    for span in spans:
        places = np.arange(span.length - len(span.lookahead), span.length)
        first_seen = np.maximum(places - window + 1, 0) if window else np.zeros_like(places)
        last_seen = places + span.lookahead if two_way else places
        seen = torch.from_numpy(span.start + np.stack([first_seen, last_seen]))
        for part in torch.split(seen, _BLOCK_QUERIES, dim=1):
            slots = slice(int(part.min()), int(part.max()) + 1)
            columns = torch.arange(slots.start, slots.stop, device=device)
            first, last = part.to(device)[:, :, None]
            queries = slice(queries_done, queries_done + len(first))
            blocks.append(_Block(queries, slots, (first <= columns) & (columns <= last)))
            queries_done = queries.stop
    return blocks
