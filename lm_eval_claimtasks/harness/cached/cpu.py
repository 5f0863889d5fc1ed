"""Faster kernels for x86 processors than the ones torch picks by default."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear

from lm_eval_claimtasks.devices import has_onednn, onednn_linear

# Below this many rows a product costs what it takes to read the weights.
_FEW_ROWS = 24


@contextmanager
def faster_cpu_layers(model: torch.nn.Module) -> Iterator[None]:
    """Change how layers compute, and not what. Layers on other devices are left alone."""
    with ExitStack() as undo:
        for layer in model.modules():
            if (faster := _FASTER.get(type(layer))) and _can_be_faster(layer):
                vars(layer)["forward"] = partial(faster, layer)
                undo.callback(vars(layer).pop, "forward")
            if type(layer) is torch.nn.Conv2d and layer.weight.is_cpu:
                undo.enter_context(layer.register_forward_hook(_channels_last))
        yield


def _can_be_faster(layer: Any) -> bool:
    plain = "forward" not in vars(layer) and type(layer.weight) is torch.nn.Parameter
    if not (plain and layer.weight.is_cpu and has_onednn()):
        return False
    if layer.weight.dtype == torch.bfloat16:
        return not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if layer.weight.dtype == torch.float16:
        return not torch.ops.mkldnn._is_mkldnn_fp16_supported()
    return bool(layer.weight.dtype == torch.float32)


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    if inputs.numel() >= _FEW_ROWS * layer.in_features:
        return _many_rows(layer, inputs)
    if inputs.dtype != torch.float32:
        return linear(inputs, layer.weight, layer.bias)
    # With the weights on the left, MKL reads them once and does not repack them.
    columns = layer.weight @ inputs.reshape(-1, layer.in_features).T
    outputs = columns.T.contiguous().view(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def _many_rows(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    product = onednn_linear if torch.backends.cpu.get_cpu_capability() == "AVX512" else linear
    outputs: torch.Tensor = product(*_widened(layer, inputs))
    return outputs.to(inputs.dtype)


def _convolution(layer: torch.nn.Conv2d, inputs: torch.Tensor) -> torch.Tensor:
    outputs: torch.Tensor = layer._conv_forward(*_widened(layer, inputs))
    return outputs.to(inputs.dtype)


def _widened(
    layer: torch.nn.Linear | torch.nn.Conv2d, inputs: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]:
    """A 16-bit product is summed in float32 anyway, but slowly where the processor lacks it."""
    return inputs.float(), layer.weight.float(), None if layer.bias is None else layer.bias.float()


def _channels_last(_layer: object, _inputs: object, patches: torch.Tensor) -> torch.Tensor:
    """Vision towers transpose their patches, and every residual sum inherits that layout."""
    return patches.contiguous(memory_format=torch.channels_last)


_FASTER: dict[type, Callable[[Any, torch.Tensor], torch.Tensor]] = {
    torch.nn.Linear: _linear,
    torch.nn.Conv2d: _convolution,
}
