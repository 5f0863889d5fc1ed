"""Where the pack's own models run, and how they run fast in float32. Needs torch."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    matmul = torch.backends.cuda.matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        with torch.inference_mode():
            yield
    finally:
        matmul.fp32_precision = before
