"""Replay a step as a CUDA graph: Python takes longer to launch one than the GPU to run it."""

import warnings
from collections import Counter
from collections.abc import Callable

import torch

from lm_eval_claimtasks.core.errors import log

Step = Callable[[torch.Tensor], torch.Tensor]
"""From [row, column] to [row, ...]. Running it twice must do no harm."""

# A capture costs about three plain steps, so there are few sizes, and each must first recur.
_SMALL_SIZES = (16, 64)
_SIZE_STEP = 128
_PLAIN_STEPS = 2


class Graphs:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, torch.Tensor, torch.Tensor]] = {}
        self._uses: Counter[int] = Counter()
        self._can_capture = True

    def run(self, step: Step, rows: torch.Tensor, padding: torch.Tensor) -> torch.Tensor:
        """The result holds until the next call. `padding` is a row that changes nothing."""
        count = len(rows)
        size = min(s for s in (*_SMALL_SIZES, count + -count % _SIZE_STEP) if s >= count)
        padded = torch.cat([rows, padding.expand(size - count, -1)])
        self._uses[size] += 1
        with torch.cuda.device(self._device):
            if self._uses[size] == _PLAIN_STEPS + 1 and self._can_capture:
                self._capture(step, padded.to(self._device))
            if size not in self._graphs:
                return step(rows.to(self._device))
            graph, inputs, outputs = self._graphs[size]
            inputs.copy_(padded)
            graph.replay()
        return outputs[:count]

    def _capture(self, step: Step, inputs: torch.Tensor) -> None:
        if _waits_for_the_gpu(step, inputs):
            log.info("This model's steps read values back from the GPU, so they use no graphs.")
            self._can_capture = False
            return
        pool = next((graph.pool() for graph, _, _ in self._graphs.values()), None)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool, capture_error_mode="thread_local"):
            outputs = step(inputs)
        self._graphs[len(inputs)] = graph, inputs, outputs


def _waits_for_the_gpu(step: Step, inputs: torch.Tensor) -> bool:
    """Routing to experts and dynamic rotary positions do. A failed capture cannot be undone."""
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            step(inputs)
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return any("called a synchronizing" in str(each.message) for each in caught)
