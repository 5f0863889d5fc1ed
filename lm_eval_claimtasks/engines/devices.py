"""Where the pack's own models run, and in what precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch

CPU = torch.device("cpu")
THREADS = min(8, os.cpu_count() or 1)
"""For preparing images, enough to keep ahead of a GPU."""


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or CPU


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
