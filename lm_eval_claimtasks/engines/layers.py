"""Faster kernels for a model's layers than the ones that torch and transformers pick."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import conv2d, linear, rms_norm

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.engines import x86
from lm_eval_claimtasks.engines.adapters.experts import gated_experts, run_experts
from lm_eval_claimtasks.engines.adapters.norms import plain_rms_norms

Forward = Callable[..., torch.Tensor]
"""Takes a layer, and then the arguments of its `forward`."""


@contextmanager
def faster_layers(model: torch.nn.Module) -> Iterator[None]:
    """Change how layers compute, and not what. The model must stay on its devices meanwhile."""
    with ExitStack() as stack:
        for layer in model.modules():
            if faster := _faster_forward(layer):
                stack.enter_context(overridden(layer, "forward", partial(faster, layer)))
            if type(layer) is torch.nn.Conv2d and layer.weight.is_cpu:
                stack.enter_context(layer.register_forward_hook(_channels_last))
        yield


def _faster_forward(layer: Any) -> Forward | None:
    is_experts = hasattr(layer, "num_experts") and type(layer) in gated_experts()
    weight = layer.gate_up_proj if is_experts else getattr(layer, "weight", None)
    # accelerate's hooks replace `forward`, and quantized weights have classes of their own.
    if "forward" in vars(layer) or type(weight) is not torch.nn.Parameter:
        return None
    kind = type(layer)
    if kind is torch.nn.Conv3d and not any(layer.padding) and (weight.is_cuda or weight.is_cpu):
        return _patch_projection
    if weight.is_cuda and kind in plain_rms_norms():
        return _rms_norm
    if weight.is_cpu and x86.is_slow(weight.dtype):
        if kind is torch.nn.Linear:
            return _linear
        if is_experts:
            return partial(run_experts, x86.grouped_linear)
        if kind is torch.nn.Conv2d and layer.padding_mode == "zeros":
            return _convolution
    return None


def _rms_norm(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    return rms_norm(inputs, layer.weight.shape, layer.weight, layer.variance_epsilon)


def _patch_projection(layer: torch.nn.Conv3d, patches: torch.Tensor) -> torch.Tensor:
    """Qwen's towers convolve patches of the kernel's own size, which is a matrix product."""
    if patches.shape[1:] != layer.weight.shape[1:]:
        return torch.nn.Conv3d.forward(layer, patches)
    product = x86.linear if patches.is_cpu and x86.is_slow(patches.dtype) else linear
    return product(patches.flatten(1), layer.weight.flatten(1), layer.bias)[..., None, None, None]


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    return x86.linear(inputs, layer.weight, layer.bias)


def _convolution(layer: torch.nn.Conv2d, inputs: torch.Tensor) -> torch.Tensor:
    wide_inputs, weight, bias = x86.in_float32(inputs, layer.weight, layer.bias)
    outputs = conv2d(
        wide_inputs, weight, bias, layer.stride, layer.padding, layer.dilation, layer.groups
    )
    return outputs.to(inputs.dtype)


def _channels_last(_layer: object, _inputs: object, patches: torch.Tensor) -> torch.Tensor:
    """Vision towers transpose their patches, and every residual sum inherits that layout."""
    return patches.contiguous(memory_format=torch.channels_last)
