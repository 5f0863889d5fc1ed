"""How much memory there is, and how work goes on when it runs out."""

import gc
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.engines import devices
from lm_eval_claimtasks.engines.layers import faster_layers

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[dict[int, Item], int], Iterator[tuple[int, Result]]]
"""Takes numbered items and a batch size, and yields each item's number and result."""

# The rest is for the activations of a forward pass.
_SHARE_OF_FREE_GPU_MEMORY = 0.7
# Only CUDA says how much is free; other accelerators tend to share main memory.
_BYTES_ELSEWHERE = 3 * 2**30


class NoRoom(RuntimeError):
    """Memory ran out even at batch size 1."""


def bytes_for_batch(model: torch.nn.Module) -> int:
    """What a batch may hold from one step to the next."""
    gpus = {weight.device for weight in model.parameters() if weight.is_cuda}
    if not gpus:
        return _BYTES_ELSEWHERE
    return int(_SHARE_OF_FREE_GPU_MEMORY * min(map(_free_bytes, gpus)))


def _free_bytes(gpu: torch.device) -> int:
    kept_by_torch = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + kept_by_torch


def halving(
    work: Work[Item, Result], pending: dict[int, Item], size: int
) -> Iterator[tuple[int, Result]]:
    """Whenever memory runs out, go on at half the size.

    `pending` always holds the unfinished items, and the caller may add to it between results.
    """
    while pending:
        try:
            for number, result in work(dict(pending), size):
                del pending[number]
                yield number, result
            return
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            cause = str(error)  # The error itself holds the failed pass's tensors.
        release_unused()
        size //= 2
        if not size:
            raise NoRoom(cause)
        log.warning("Out of memory; going on with batches of %d.", size)


def on_best_device(
    name: str,
    model: torch.nn.Module,
    work: Work[Item, Result],
    pending: dict[int, Item],
    first_size: Callable[[], int],
) -> Iterator[tuple[int, Result]]:
    """Move `model` to the GPU and work there; if it has no room, finish on the CPU."""

    def attempt(device: torch.device) -> Iterator[tuple[int, Result]]:
        model.to(device)
        with faster_layers(model):
            yield from halving(work, pending, first_size())

    if (device := devices.best_device()) != devices.CPU:
        try:
            yield from attempt(device)
            return
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        log.warning("The GPU has no room for %s; using the CPU.", name)
    yield from attempt(devices.CPU)


def release_unused() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def release_gpu(model: torch.nn.Module) -> None:
    if (device := next(model.parameters()).device) != devices.CPU:
        model.to(devices.CPU)
        torch.get_device_module(device).empty_cache()


def is_out_of_memory(error: Exception) -> bool:
    # A full GPU also fails while it makes a context or a cuBLAS handle, with other error types.
    signs = ("out of memory", "ALLOC_FAILED", "can't allocate memory")
    known = isinstance(error, torch.OutOfMemoryError | NoRoom)
    return known or any(sign in str(error) for sign in signs)
