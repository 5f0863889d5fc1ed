"""Answer jobs with continuous batching, encoding each image and prefilling each prefix once."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_eval_claimtasks.engines import devices, memory
from lm_eval_claimtasks.engines.adapters import cuda_attention
from lm_eval_claimtasks.engines.batching import keep_full
from lm_eval_claimtasks.engines.layers import faster_layers
from lm_eval_claimtasks.engines.vlm.jobs import CannotShare, Job
from lm_eval_claimtasks.engines.vlm.kv_cache import KVCache
from lm_eval_claimtasks.engines.vlm.model_runner import ModelRunner
from lm_eval_claimtasks.engines.vlm.prompter import Prompt, Prompter
from lm_eval_claimtasks.engines.vlm.scheduler import Budget, Scheduler
from lm_eval_claimtasks.engines.vlm.sequences import StopCriteria, TokenSequence
from lm_eval_claimtasks.engines.vlm.support import family_of
from lm_eval_claimtasks.engines.vlm.text_model import TextModel
from lm_eval_claimtasks.engines.vlm.vision import Vision

# Not cuDNN's kernel: it plans anew for each shape, and here the shapes hardly repeat.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# In Qwen3.5-9B, one recurrent state is as large as the keys and values of 1,600 tokens.
_MEMORY_SHARE_OF_RECURRENT_STATES = 2 / 3


@dataclass(frozen=True)
class Limits:
    sequences: int
    prefill_tokens: int
    """In one step. A longer prompt is prefilled alone."""
    threads: int
    groups_ahead: int


GPU_LIMITS = Limits(sequences=512, prefill_tokens=8192, threads=devices.THREADS, groups_ahead=32)
# A CPU gains little from more, and an interruption loses the unfinished sequences.
CPU_LIMITS = Limits(sequences=32, prefill_tokens=2048, threads=1, groups_ahead=1)


def limits_for(device: torch.device) -> Limits:
    return GPU_LIMITS if device.type == "cuda" else CPU_LIMITS


class Engine:
    def __init__(self, model: Any, processor: Any, max_sequences: int) -> None:
        self._model = model
        self._processor = processor
        self._max_sequences = max_sequences
        self.pending: dict[int, Job] = {}
        """The unfinished jobs, by index."""

    def submit(self, job: Job) -> None:
        """Add a job before `run`, or a follow-up during it.

        A follow-up has the index of the job that `run` has just yielded, and reuses its cache.
        """
        self.pending[job.index] = job

    def run(self) -> Iterator[tuple[int, TokenSequence]]:
        """Yield each job's index and sequence as soon as it is finished.

        After CannotShare or NoRoom, `pending` holds the jobs that are left.
        """
        return memory.halving(self._attempt, self.pending, self._max_sequences)

    @torch.no_grad()
    def _attempt(
        self, jobs: dict[int, Job], max_sequences: int
    ) -> Iterator[tuple[int, TokenSequence]]:
        model, processor = self._model, self._processor
        limits = limits_for(model.device)
        share = max_sequences / self._max_sequences  # Under 1 once memory has run out.
        threads = ThreadPoolExecutor(limits.threads)
        with ExitStack() as stack:
            stack.callback(threads.shutdown, cancel_futures=True)
            stack.enter_context(faster_layers(model))
            stack.enter_context(sdpa_kernel(_KERNELS))
            vision = Vision(model, processor, threads)
            prompter = Prompter(model, processor, vision, threads, jobs.values())
            text_model = family_of(model).text_model(model)
            kv_tokens, states = self._divide_memory(text_model, share)
            kv_cache = KVCache(kv_tokens)
            scheduler = Scheduler(
                ModelRunner(text_model, vision, kv_cache, _can_use_graphs(model)),
                kv_cache,
                StopCriteria(processor.tokenizer),
                Budget(int(share * limits.prefill_tokens), states),
                # Not earlier: the threads would compete for the GIL while the pass is launched.
                while_running=partial(prompter.prepare, limits.groups_ahead),
            )
            prompts = _short_enough(prompter.prompts(limits.threads), text_model, vision)
            for entry in keep_full(scheduler, prompts, max_sequences):
                index = entry.sequence.job.index
                yield index, entry.sequence
                if follow_up := self.pending.get(index):
                    prompt = prompter.prompt_now(follow_up)
                    if _fits(prompt, text_model):
                        scheduler.add_follow_up(prompt, entry)
        if self.pending:
            raise CannotShare(
                f"some prompts and their token limits exceed {text_model.max_length:,} tokens, "
                "beyond which this model's attention is sparse"
            )

    def _divide_memory(self, text_model: TextModel, share: float) -> tuple[int, int | None]:
        """How many tokens the KV cache holds, and how many recurrent states there may be."""
        available = share * memory.bytes_for_batch(self._model)
        states = None
        if state_bytes := sum(layer.state_bytes for layer in text_model.recurrent_layers):
            states = int(_MEMORY_SHARE_OF_RECURRENT_STATES * available / state_bytes)
            available -= states * state_bytes
        rotary_axes = 3 if family_of(self._model).grid_positions else 1
        return int(available / text_model.kv_bytes_per_token(rotary_axes)), states


def _short_enough(
    prompts: Iterator[Prompt], text_model: TextModel, vision: Vision
) -> Iterator[Prompt]:
    for prompt in prompts:
        if _fits(prompt, text_model):
            yield prompt
        else:
            vision.drop_pixels(prompt.job.images)


def _fits(prompt: Prompt, text_model: TextModel) -> bool:
    longest = text_model.max_length
    return longest is None or len(prompt) + prompt.job.rules.max_tokens <= longest


def _can_use_graphs(model: Any) -> bool:
    is_on_one_device = len({weight.device for weight in model.parameters()}) == 1
    return is_on_one_device and cuda_attention.is_available(model.device)
