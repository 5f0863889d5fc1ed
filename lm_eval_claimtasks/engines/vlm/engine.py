"""Answer jobs with every pass full: many images, many prompts and many replies in each."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_eval_claimtasks.engines import devices, memory
from lm_eval_claimtasks.engines.batching import keep_full
from lm_eval_claimtasks.engines.layers import faster_layers
from lm_eval_claimtasks.engines.vlm.arena import Arena
from lm_eval_claimtasks.engines.vlm.batch import Batch
from lm_eval_claimtasks.engines.vlm.decoder import Decoder
from lm_eval_claimtasks.engines.vlm.drafts import Endings, Written
from lm_eval_claimtasks.engines.vlm.jobs import Job
from lm_eval_claimtasks.engines.vlm.kernels import has_ragged_kernels
from lm_eval_claimtasks.engines.vlm.passes import Passes
from lm_eval_claimtasks.engines.vlm.prompts import Prompter
from lm_eval_claimtasks.engines.vlm.vision import Vision

# cuDNN plans anew for each shape, and here the shapes hardly repeat.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class Limits:
    rows: int
    pass_tokens: int
    """Of new prompts. A longer prompt is read alone."""
    threads: int
    groups_ahead: int


GPU_LIMITS = Limits(512, 8192, devices.THREADS, 32)
# A CPU gains little from more, and an interruption loses the replies being written.
CPU_LIMITS = Limits(32, 2048, 1, 1)


def limits_for(device: torch.device) -> Limits:
    return GPU_LIMITS if device.type == "cuda" else CPU_LIMITS


def answer(
    model: Any, processor: Any, pending: dict[int, Job], max_rows: int
) -> Iterator[tuple[int, Written]]:
    """Each job's index and reply, as soon as it is finished. It then leaves `pending`."""

    def attempt(jobs: dict[int, Job], rows: int) -> Iterator[tuple[int, Written]]:
        return _answer(model, processor, jobs.values(), rows, rows / max_rows)

    return memory.halving(attempt, pending, max_rows)


@torch.no_grad()
def _answer(
    model: Any, processor: Any, jobs: Iterable[Job], rows: int, share: float
) -> Iterator[tuple[int, Written]]:
    """`share` is how much of the usual memory to take."""
    limits, decoder = limits_for(model.device), Decoder(model)
    arena = Arena(int(share * memory.bytes_for_batch(model)) // decoder.bytes_per_token)
    on_one_device = len({weight.device for weight in model.parameters()}) == 1
    threads = ThreadPoolExecutor(limits.threads)
    with ExitStack() as stack:
        stack.callback(threads.shutdown, cancel_futures=True)
        stack.enter_context(faster_layers(model))
        stack.enter_context(sdpa_kernel(_KERNELS))
        vision = Vision(model, processor, threads)
        passes = Passes(decoder, vision, arena, on_one_device and has_ragged_kernels(model.device))
        prompter = Prompter(model, processor, vision, threads, jobs)
        # Threads that work while a pass is being launched would hold Python's lock against it.
        prepare = partial(prompter.prepare, limits.groups_ahead)
        pass_tokens = int(share * limits.pass_tokens)
        batch = Batch(passes, arena, Endings(processor.tokenizer), pass_tokens, prepare)
        yield from keep_full(batch, prompter.prompts(limits.threads), rows)
