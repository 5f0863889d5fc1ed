"""The harness model: gives the engine what it can take, and the stock path the rest."""

from collections.abc import Sequence
from typing import Any

from accelerate import DistributedType
from lm_eval.models.hf_vlms import HFMultimodalLM
from tqdm import tqdm

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.engines import memory
from lm_eval_claimtasks.engines.token_logprobs import Logprobs
from lm_eval_claimtasks.engines.vlm import engine, self_check, support
from lm_eval_claimtasks.engines.vlm.jobs import CannotShare, Job
from lm_eval_claimtasks.engines.vlm.sequences import TokenSequence
from lm_eval_claimtasks.harness.backends.cached.job_reader import JobReader
from lm_eval_claimtasks.harness.backends.cached.stock_path import (
    Finished,
    answer_by_stock,
    reusing_images,
)
from lm_eval_claimtasks.harness.backends.lengths import refuse_overlong
from lm_eval_claimtasks.harness.backends.stock_generation import reply_from_tokens
from lm_eval_claimtasks.harness.hooks.patches import CACHED_MODEL

# For an architecture that the engine does not take. On a CPU, padding cancels the gain from more.
_STOCK_GPU_BATCH = 32
_STOCK_CPU_BATCH = 4


class CachedMultimodalLM(HFMultimodalLM):
    """`hf-multimodal` with the same arguments and replies, but no image or prefix read twice."""

    def __init__(
        self, *args: Any, batch_size: int | str = 1, max_batch_size: int | None = None, **more: Any
    ) -> None:
        given = 1 if str(batch_size).startswith("auto") else batch_size
        super().__init__(*args, batch_size=given, max_batch_size=max_batch_size, **more)
        self._causes_told: set[str] = set()
        self._most_images_checked = -1
        if hasattr(self, "accelerator") and self.world_size == 1:
            # The harness splits the work only over GPUs; CPU processes would each do all of it.
            self._rank = self.accelerator.process_index
            self._world_size = self.accelerator.num_processes

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        refuse_overlong(self, requests)
        texts = {}
        hidden = disable_tqdm or self.rank != 0
        with tqdm(total=len(requests), disable=hidden, desc="Running generate_until") as progress:

            def finished(index: int, reply: Reply) -> None:
                self.cache_hook.add_partial("generate_until", requests[index].args, reply.text)
                texts[index] = reply.text
                progress.update()

            self.answer(requests, finished)
        return [texts[index] for index in range(len(requests))]

    def answer(self, requests: Sequence[Any], finished: Finished) -> None:
        """Call `finished` with each request's index and reply, as soon as it is there.

        The caller checks that the prompts fit, and saves the replies.
        """
        if not requests:
            return
        by_index = dict(enumerate(requests))
        if self._is_sharded():
            cause = "the model is sharded over processes that must step together"
            self._warn_of_stock_path(cause, self.batch_size)
            answer_by_stock(self, by_index, finished, self.batch_size)
        elif support.rotation_depends_on_length(self.model, self.max_length):
            cause = "the model's rotary positions depend on the prompt's length"
            self._use_stock_path(by_index, finished, cause, self.batch_size)
        elif unproven := support.why_unproven(self.model, self.processor):
            self._use_stock_path(by_index, finished, unproven, self._stock_batch_size())
        else:
            self._use_engine(by_index, finished)

    def _is_sharded(self) -> bool:
        if getattr(self.model, "tp_size", None) or getattr(self.model, "fsdp_size", None):
            return True
        if not hasattr(self, "accelerator"):
            return False
        kind = self.accelerator.distributed_type
        # MULTI_CPU, MULTI_GPU and their kin give each process a whole copy of the model.
        return kind != DistributedType.NO and not kind.value.startswith("MULTI_")

    def _use_engine(self, requests: dict[int, Any], finished: Finished) -> None:
        most = self._capped(max(engine.limits_for(self.device).sequences, self.batch_size))
        reader, running = JobReader(self), engine.Engine(self.model, self.processor, most)
        refused: dict[str, dict[int, Any]] = {}
        for index, request in requests.items():
            try:
                running.submit(reader.read(index, request))
            except CannotShare as obstacle:
                refused.setdefault(str(obstacle), {})[index] = request
        # These go first: the stock backend may reject one, and should do so early.
        for cause, alike in refused.items():
            self._use_stock_path(alike, finished, cause, self.batch_size)
        unanswered = {index: requests[index] for index in running.pending}
        try:
            self._check_engine(list(running.pending.values()))
            for index, sequence in running.run():
                del unanswered[index]
                if follow_up := finished(index, self._reply(sequence)):
                    unanswered[index] = follow_up
                    running.submit(reader.read(index, follow_up))
            return
        except CannotShare as obstacle:
            cause, size = str(obstacle), self._stock_batch_size()
        except memory.NoRoom:
            cause, size = "sharing ran out of memory", self.batch_size
        self._use_stock_path(unanswered, finished, cause, size)

    def _check_engine(self, jobs: Sequence[Job]) -> None:
        if not jobs or self.device.type == self_check.TESTED_DEVICE:
            return
        job = max(jobs, key=lambda job: len(job.images))
        if len(job.images) > self._most_images_checked:
            self_check.check_against_generate(self.model, self.processor, job)
            self._most_images_checked = len(job.images)

    def _reply(self, sequence: TokenSequence) -> Reply:
        job = sequence.job
        stops = [stop for stop, _ in job.rules.stops]
        logprobs = Logprobs(*zip(*sequence.logprobs, strict=True)) if job.logprobs else None
        tokens, prompt_tokens = sequence.generated, len(sequence.prompt)
        return reply_from_tokens(self, tokens, stops, prompt_tokens, sequence.cut_off, logprobs)

    def _use_stock_path(
        self, requests: dict[int, Any], finished: Finished, cause: str, size: int
    ) -> None:
        self._warn_of_stock_path(cause, size)
        with reusing_images(self):
            answer_by_stock(self, requests, finished, size)

    def _warn_of_stock_path(self, cause: str, size: int) -> None:
        if cause not in self._causes_told:
            self._causes_told.add(cause)
            log.warning(
                "%s takes the slower stock path, at batch size %d, because %s. "
                "On a GPU, vLLM may be much faster: --model vllm-vlm.",
                CACHED_MODEL,
                size,
                cause,
            )

    def _stock_batch_size(self) -> int:
        if self.batch_size > 1:
            return int(self.batch_size)
        return self._capped(_STOCK_CPU_BATCH if self.device.type == "cpu" else _STOCK_GPU_BATCH)

    def _capped(self, size: int) -> int:
        return min(size, int(self.max_batch_size or size))
