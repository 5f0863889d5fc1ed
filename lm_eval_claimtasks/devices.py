"""Where the pack's own models run, and how they run fast in float32. Needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

CPU = torch.device("cpu")


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or CPU


def is_out_of_memory(error: BaseException) -> bool:
    # A full GPU also fails while it makes a context or a cuBLAS handle, with other error types.
    signs = ("out of memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def free_gpu_memory(device: torch.device) -> None:
    if device != CPU:
        torch.get_device_module(device).empty_cache()


@contextmanager
def full_precision() -> Iterator[None]:
    """Inference in true float32, even if the evaluated model's code has switched TF32 on."""
    # torch has an old switch and new ones for this, and raises if it finds them at odds.
    owners: list[Any] = [torch.backends.cuda, torch.backends.mkldnn]
    backends = [owner.matmul for owner in owners]
    before = [backend.fp32_precision for backend in backends]
    overall = "highest"
    with suppress(RuntimeError):
        overall = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_float32_matmul_precision(overall)
        for backend, precision in zip(backends, before, strict=True):
            backend.fp32_precision = precision


def has_onednn() -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    operators = ("_linear_pointwise", "_reorder_linear_weight")
    return on_x86 and all(hasattr(torch.ops.mkldnn, name) for name in operators)


def onednn_linear(
    inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> torch.Tensor:
    """As exact as torch's default, and up to twice as fast on AMD processors and thin batches."""
    outputs: torch.Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs


def use_onednn(model: torch.nn.Module) -> None:
    """Run `model`'s linear layers on a packed copy of their weights whenever they are on a CPU."""
    for module in model.modules() if has_onednn() else ():
        if type(module) is torch.nn.Linear:
            module.__class__ = _PackedLinear


class _PackedLinear(torch.nn.Linear):
    _packed: torch.Tensor | None = None

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not input.is_cpu:
            return super().forward(input)
        if self._packed is None:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(self.weight.detach(), None)
        return onednn_linear(input, self._packed, self.bias)
