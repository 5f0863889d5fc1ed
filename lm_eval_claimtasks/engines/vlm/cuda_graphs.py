"""Replay a decode step as a CUDA graph: Python takes longer to launch it than the GPU to run it."""

import math
import warnings
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch

from lm_eval_claimtasks.core.errors import log

DecodeStep = Callable[[torch.Tensor], torch.Tensor]
"""From [row, column] to [row, ...]. Running it twice must do no harm."""

# A capture costs about three plain steps, so there are few sizes, and each must first recur.
_SMALL_SIZES = (16, 64)
_SIZE_STEP = 128
_PLAIN_STEPS = 2


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: torch.Tensor
    outputs: torch.Tensor


class CudaGraphs:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._by_size: dict[int, _Captured] = {}
        self._uses: Counter[int] = Counter()
        self._can_capture = True

    def run(self, step: DecodeStep, rows: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        """The result is valid until the next call. `padding` is a row that changes nothing."""
        count = len(rows)
        size = _padded_size(count)
        padded = torch.cat([rows, padding.expand(size - count, -1)])
        self._uses[size] += 1
        with torch.cuda.device(self._device):
            if self._uses[size] == _PLAIN_STEPS + 1 and self._can_capture:
                self._capture(step, padded.to(self._device))
            if size not in self._by_size:
                return step(rows.to(self._device))
            captured = self._by_size[size]
            captured.inputs.copy_(padded)
            captured.graph.replay()
        return captured.outputs[:count]

    def _capture(self, step: DecodeStep, inputs: torch.Tensor) -> None:
        if _waits_for_the_gpu(step, inputs):
            log.info("This model's steps read values back from the GPU, so they use no graphs.")
            self._can_capture = False
            return
        pool = next((captured.graph.pool() for captured in self._by_size.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            outputs = step(inputs)
        self._by_size[len(inputs)] = _Captured(graph, inputs, outputs)


def _padded_size(count: int) -> int:
    for size in _SMALL_SIZES:
        if count <= size:
            return size
    return math.ceil(count / _SIZE_STEP) * _SIZE_STEP


def _waits_for_the_gpu(step: DecodeStep, inputs: torch.Tensor) -> bool:
    """Routing to experts and dynamic rotary positions do. A failed capture cannot be undone."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch warns that this mode is a prototype.
        torch.cuda.set_sync_debug_mode("error")
    try:
        step(inputs)
    except RuntimeError:  # An error with another cause is raised again by the plain step.
        return True
    finally:
        torch.cuda.set_sync_debug_mode(before)
    return False
