"""Attention on an NVIDIA GPU for many sequences of unequal length in one call."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import AttentionInterface

_CAUSAL_FROM_THE_END = 2
# Qwen's vision towers hand over all images at once only if the name has "flash" in it.
PACKED = "claimtasks_packed_flash"


def has_ragged_kernels(device: torch.device) -> bool:
    return device.type == "cuda" and not torch.version.hip


@dataclass(frozen=True)
class Bounds:
    queries: torch.Tensor
    """Where each sequence's queries begin, and where the last one's end."""
    starts: torch.Tensor
    lengths: torch.Tensor | None
    """None if each sequence ends where the next starts."""
    most_queries: int

    @classmethod
    def of(
        cls,
        queries: torch.Tensor,
        starts: torch.Tensor,
        lengths: torch.Tensor,
        most_queries: int,
        device: torch.device,
    ) -> "Bounds":
        def plain(values: torch.Tensor) -> torch.Tensor:
            # `contiguous` would leave a lone value's stride as it is, which the kernels refuse.
            return values.to(device, torch.int32, memory_format=torch.contiguous_format)

        return cls(plain(queries), plain(pad(starts, (0, 1))), plain(lengths), most_queries)


def _packed(
    _module: Any,
    *states: torch.Tensor,
    scaling: float,
    cu_seq_lens_q: torch.Tensor,
    max_length_q: int,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Images, or windows of them, laid end to end. transformers would make a call for each."""
    queries, keys, values = (each[0].transpose(0, 1) for each in states)
    ends = cu_seq_lens_q.int()
    bounds = Bounds(ends, ends, None, int(max_length_q))
    return ragged_attention(queries, keys, values, bounds, scaling)[None], None


AttentionInterface.register(PACKED, _packed)


def ragged_attention(
    queries: torch.Tensor,
    keys: torch.Tensor,
    values: torch.Tensor,
    bounds: Bounds,
    scale: float | None,
    causal: bool = False,
    window: int | None = None,
) -> torch.Tensor:
    """The two CUDA kernels behind `scaled_dot_product_attention`, which hides these arguments."""
    sizes = bounds.queries, bounds.starts, bounds.most_queries, len(keys)
    if keys.itemsize == 2 and _has_flash(keys.device):
        output: torch.Tensor = torch.ops.aten._flash_attention_forward(
            *(queries, keys, values, *sizes, 0.0, causal, False),
            scale=scale,
            window_size_left=window and window - 1,
            window_size_right=window and 0,
            seqused_k=bounds.lengths,
        )[0]
        return output
    # This one takes float32 and older cards, but only one head for each head of keys.
    outputs = [
        torch.ops.aten._efficient_attention_forward(
            *(heads[None], keys[None], values[None], None, *sizes, 0.0),
            _CAUSAL_FROM_THE_END if causal else 0,
            scale=scale,
            seqlen_k=bounds.lengths,
            window_size=window,
        )[0][0]
        for heads in torch.unflatten(queries, 1, (keys.shape[1], -1)).unbind(2)
    ]
    return torch.stack(outputs, dim=2).flatten(1, 2)


@cache
def _has_flash(device: torch.device) -> bool:
    is_built: bool = torch.backends.cuda.is_flash_attention_available()
    return is_built and torch.cuda.get_device_capability(device) >= (8, 0)
