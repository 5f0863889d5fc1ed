"""Faster kernels for a model's layers than the ones that torch and transformers pick."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.nn.functional import linear, rms_norm

# Below this many rows a product costs what it takes to read the weights.
_FEW_ROWS = 24
# These all spell out the same formula in seven kernels.
_RMS_NORMS = {
    f"{family}RMSNorm"
    for family in (
        *("Llama", "Mistral", "Qwen2", "Qwen3"),
        *("Qwen2VL", "Qwen2_5_VL", "Qwen3VLText", "Qwen3VLMoeText"),
    )
}


@contextmanager
def faster_layers(model: torch.nn.Module) -> Iterator[None]:
    """Change how layers compute, and not what. The model must stay on its devices meanwhile."""
    with ExitStack() as undo:
        for layer in model.modules():
            if faster := _faster_forward(layer):
                vars(layer)["forward"] = partial(faster, layer)
                undo.callback(vars(layer).pop, "forward")
            if type(layer) is torch.nn.Conv2d and layer.weight.is_cpu:
                undo.enter_context(layer.register_forward_hook(_channels_last))
        yield


def _faster_forward(layer: Any) -> Callable[[Any, torch.Tensor], torch.Tensor] | None:
    weight = getattr(layer, "weight", None)
    if "forward" in vars(layer) or type(weight) is not torch.nn.Parameter:
        return None
    if weight.is_cuda and type(layer) is torch.nn.Conv3d and not any(layer.padding):
        return _patch_projection
    if weight.is_cuda:
        return _rms_norm if type(layer).__name__ in _RMS_NORMS else None
    return _ON_X86.get(type(layer)) if weight.is_cpu and _is_slow_on_x86(weight.dtype) else None


def _is_slow_on_x86(dtype: torch.dtype) -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not (on_x86 and torch.backends.mkldnn.is_available()):  # type: ignore[no-untyped-call]
        return False
    if dtype == torch.bfloat16:
        return not torch.ops.mkldnn._is_mkldnn_bf16_supported()
    if dtype == torch.float16:
        return not torch.ops.mkldnn._is_mkldnn_fp16_supported()
    return dtype == torch.float32


def _rms_norm(layer: Any, inputs: torch.Tensor) -> torch.Tensor:
    return rms_norm(inputs, layer.weight.shape, layer.weight, layer.variance_epsilon)


def _patch_projection(layer: torch.nn.Conv3d, patches: torch.Tensor) -> torch.Tensor:
    """Qwen's towers convolve patches of the kernel's own size, which is a matrix product."""
    if patches.shape[1:] != layer.weight.shape[1:]:
        return torch.nn.Conv3d.forward(layer, patches)
    return linear(patches.flatten(1), layer.weight.flatten(1), layer.bias)[..., None, None, None]


def _linear(layer: torch.nn.Linear, inputs: torch.Tensor) -> torch.Tensor:
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    is_float32 = inputs.dtype == torch.float32
    if inputs.numel() >= _FEW_ROWS * layer.in_features or (has_avx512 and is_float32):
        outputs: torch.Tensor = (_onednn_linear if has_avx512 else linear)(*_widened(layer, inputs))
        return outputs.to(inputs.dtype)
    if not is_float32:
        return linear(inputs, layer.weight, layer.bias)
    # With the weights on the left, MKL reads them once and does not repack them.
    columns = layer.weight @ inputs.reshape(-1, layer.in_features).T
    outputs = columns.T.contiguous().view(*inputs.shape[:-1], -1)
    return outputs if layer.bias is None else outputs + layer.bias


def _onednn_linear(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Any:
    """As exact as torch's default, and up to twice as fast on AMD processors."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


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


_ON_X86: dict[type, Callable[[Any, torch.Tensor], torch.Tensor]] = {
    torch.nn.Linear: _linear,
    torch.nn.Conv2d: _convolution,
}
