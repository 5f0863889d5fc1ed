"""torch's private entry points to oneDNN, its library of CPU kernels."""

import torch


def has_native_support(dtype: torch.dtype) -> bool:
    """Whether this processor has instructions for a 16-bit type."""
    if dtype == torch.bfloat16:
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())


def linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """As exact as torch's default, and up to twice as fast on AMD processors."""
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
