"""Faster matrix products for x86 processors than the ones torch picks by default."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

# With fewer rows, reading the weights is the cost, and widening them would add to it.
_MIN_ROWS_TO_WIDEN = 12


@contextmanager
def faster_linear_layers(model: torch.nn.Module) -> Iterator[None]:
    layers = [module for module in model.modules() if _gains(module)]
    for layer in layers:
        vars(layer)["forward"] = partial(_linear, layer)
    try:
        yield
    finally:
        for layer in layers:
            del vars(layer)["forward"]


def _gains(module: torch.nn.Module) -> bool:
    if type(module) is not torch.nn.Linear or "forward" in vars(module):
        return False
    if type(module.weight) is not torch.nn.Parameter or not module.weight.is_cpu:
        return False
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        return False
    if not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return False
    if module.weight.dtype == torch.bfloat16:
        return not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if module.weight.dtype == torch.float16:
        return not torch.ops.mkldnn._is_mkldnn_fp16_supported()
    return module.weight.dtype == torch.float32


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    """Through oneDNN in float32, which is also how a 16-bit product is summed."""
    if inputs.dtype != torch.float32 and inputs.numel() < _MIN_ROWS_TO_WIDEN * layer.in_features:
        return torch.nn.functional.linear(inputs, layer.weight, layer.bias)
    bias = None if layer.bias is None else layer.bias.float()
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
        inputs.float(), layer.weight.float(), bias, "none", [], ""
    )
    return outputs.to(inputs.dtype)
