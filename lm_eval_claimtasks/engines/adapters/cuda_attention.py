"""Attention on an NVIDIA GPU for many sequences of unequal length in one call.

These are the two CUDA kernels behind `scaled_dot_product_attention`, which hides the arguments
for unequal lengths.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import AttentionInterface

PACKED = "claimtasks_packed_flash"
"""For vision towers. Qwen's hand over all images at once only if the name has "flash" in it."""

_NO_MASK, _CAUSAL_FROM_THE_END = 0, 2
_NO_DROPOUT = 0.0
_MAX_FLASH_WIDTH = 256


def is_available(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip


@dataclass(frozen=True)
class VarlenBounds:
    query_offsets: torch.Tensor
    """Where each sequence's queries begin, and where the last one's end."""
    key_starts: torch.Tensor
    key_lengths: torch.Tensor | None
    """None if each sequence's keys end where the next one's start."""
    max_queries: int

    @classmethod
    def of(
        cls,
        query_offsets: torch.Tensor,
        key_starts: torch.Tensor,
        key_lengths: torch.Tensor,
        max_queries: int,
        device: torch.device,
    ) -> "VarlenBounds":
        def as_int32(values: torch.Tensor) -> torch.Tensor:
            # `contiguous` would leave a lone value's stride as it is, which the kernels refuse.
            return values.to(device, torch.int32, memory_format=torch.contiguous_format)

        padded_starts = pad(key_starts, (0, 1))
        return cls(
            as_int32(query_offsets), as_int32(padded_starts), as_int32(key_lengths), max_queries
        )


def attend(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    bounds: VarlenBounds,
    scale: float | None,
    causal: bool = False,
    window: int | None = None,
) -> torch.Tensor:
    """All three inputs, and the result, are [token, head, width]."""
    if keys.itemsize == 2 and keys.shape[-1] <= _MAX_FLASH_WIDTH and _has_flash(keys.device):
        output: torch.Tensor = torch.ops.aten._flash_attention_forward(
            queries,
            keys,
            values,
            bounds.query_offsets,
            bounds.key_starts,
            bounds.max_queries,
            len(keys),
            _NO_DROPOUT,
            causal,
            return_debug_mask=False,
            scale=scale,
            window_size_left=window - 1 if window else None,
            window_size_right=0 if window else None,
            seqused_k=bounds.key_lengths,
        )[0]
        return output
    # This kernel takes float32, wide heads and older cards, but one query head for each key head.
    outputs = []
    for heads in torch.unflatten(queries, 1, (keys.shape[1], -1)).unbind(2):
        output = torch.ops.aten._efficient_attention_forward(
            heads[None],
            keys[None],
            values[None],
            None,
            bounds.query_offsets,
            bounds.key_starts,
            bounds.max_queries,
            len(keys),
            _NO_DROPOUT,
            _CAUSAL_FROM_THE_END if causal else _NO_MASK,
            scale=scale,
            seqlen_k=bounds.key_lengths,
            window_size=window,
        )[0]
        outputs.append(output[0])
    return torch.stack(outputs, dim=2).flatten(1, 2)


@cache
def _has_flash(device: torch.device) -> bool:
    is_built: bool = torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0)


def _attend_packed(
    _module: Any,
    *states: torch.Tensor,
    scaling: float,
    cu_seq_lens_q: torch.Tensor,
    max_length_q: int,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Images, or windows of them, laid end to end. transformers would make a call for each."""
    queries, keys, values = (each[0].transpose(0, 1) for each in states)
    offsets = cu_seq_lens_q.int()
    bounds = VarlenBounds(offsets, offsets, None, int(max_length_q))
    return attend(queries, keys, values, bounds, scaling)[None], None


AttentionInterface.register(PACKED, _attend_packed)
