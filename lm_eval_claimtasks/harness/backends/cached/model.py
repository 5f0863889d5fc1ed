"""The harness model: gives the engine what it can take, and the stock backend the rest."""

from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.models.hf_vlms import HFMultimodalLM
from tqdm import tqdm

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.engines import memory
from lm_eval_claimtasks.engines.vlm import engine, support
from lm_eval_claimtasks.engines.vlm.drafts import Written
from lm_eval_claimtasks.engines.vlm.jobs import Job
from lm_eval_claimtasks.harness.backends.cached.job_reader import JobReader
from lm_eval_claimtasks.harness.backends.lengths import refuse_overlong
from lm_eval_claimtasks.harness.backends.stock_generation import reply_from_tokens, stock_batches
from lm_eval_claimtasks.harness.hooks.patches import CACHED_MODEL

# For an architecture that the engine does not take. Padding eats what a CPU gains from more.
_STOCK_GPU_BATCH = 32
_STOCK_CPU_BATCH = 4

Replies = Iterator[tuple[int, Reply]]


class CachedMultimodalLM(HFMultimodalLM):
    """`hf-multimodal` with the same arguments and replies, but no image or prefix read twice."""

    def __init__(
        self, *args: Any, batch_size: int | str = 1, max_batch_size: int | None = None, **more: Any
    ) -> None:
        given = 1 if str(batch_size).startswith("auto") else batch_size
        super().__init__(*args, batch_size=given, max_batch_size=max_batch_size, **more)
        self._obstacles_told: set[str] = set()
        if hasattr(self, "accelerator") and self.world_size == 1:
            # The harness splits the work only over GPUs; CPU processes would each do all of it.
            self._rank = self.accelerator.process_index
            self._world_size = self.accelerator.num_processes

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        refuse_overlong(self, requests)
        texts = {}
        hidden = disable_tqdm or self.rank != 0
        with tqdm(total=len(requests), disable=hidden, desc="Running generate_until") as progress:
            for index, reply in self.replies(requests):
                self.cache_hook.add_partial("generate_until", requests[index].args, reply.text)
                texts[index] = reply.text
                progress.update()
        return [texts[index] for index in range(len(requests))]

    def replies(self, requests: Sequence[Any]) -> Replies:
        """Each request's index and reply, as soon as it is finished.

        The caller checks that the prompts fit, and saves the replies.
        """
        if not requests:
            return
        if obstacle := self._why_batches_must_stay():
            yield from self._as_stock(dict(enumerate(requests)), obstacle, self.batch_size)
        elif obstacle := support.why_unproven(self.model, self.processor):
            size = _STOCK_CPU_BATCH if self.device.type == "cpu" else _STOCK_GPU_BATCH
            size = self.batch_size if self.batch_size > 1 else self._capped(size)
            yield from self._as_stock(dict(enumerate(requests)), obstacle, size)
        else:
            yield from self._shared(requests)

    def _why_batches_must_stay(self) -> str | None:
        """What rules out both the engine and a batch size of our choosing."""
        if support.rotation_depends_on_length(self.model, self.max_length):
            return "the model's rotary positions depend on the prompt's length"
        launched = hasattr(self, "accelerator") and self.accelerator.distributed_type.value
        sharded = getattr(self.model, "tp_size", None) or getattr(self.model, "fsdp_size", None)
        if sharded or (launched and not launched.startswith("MULTI_")):
            return "the model is sharded over processes that must step together"
        return None

    def _shared(self, requests: Sequence[Any]) -> Replies:
        reader, jobs = JobReader(self), {}
        refused: dict[str, dict[int, Any]] = {}
        for index, request in enumerate(requests):
            try:
                jobs[index] = reader.read(index, request)
            except support.CannotShare as obstacle:
                refused.setdefault(str(obstacle), {})[index] = request
        # These go first: the stock backend may reject one, and should do so early.
        for cause, alike in refused.items():
            yield from self._as_stock(alike, cause, self.batch_size)
        rows = self._capped(max(engine.limits_for(self.device).rows, self.batch_size))
        pending = dict(jobs)
        try:
            for index, written in engine.answer(self.model, self.processor, pending, rows):
                yield index, self._reply(jobs[index], written)
            return
        except support.CannotShare as obstacle:
            cause = str(obstacle)
        except memory.NoRoom:
            cause = "sharing ran out of memory"
        yield from self._as_stock({i: requests[i] for i in pending}, cause, self.batch_size)

    def _reply(self, job: Job, written: Written) -> Reply:
        stops = [stop for stop, _ in job.rules.stops]
        return reply_from_tokens(
            self, written.tokens, stops, written.prompt_tokens, written.cut_off
        )

    def _as_stock(self, requests: dict[int, Any], obstacle: str, size: int) -> Replies:
        if obstacle not in self._obstacles_told:
            self._obstacles_told.add(obstacle)
            log.warning(
                "%s takes the slower stock path, at batch size %d, because %s. "
                "On a GPU, vLLM may be much faster: --model vllm-vlm.",
                *(CACHED_MODEL, size, obstacle),
            )
        return memory.halving(self._stock_batches, requests, size)

    def _stock_batches(self, requests: dict[int, Any], size: int) -> Replies:
        indices = list(requests)
        for position, reply in stock_batches(self, list(requests.values()), size):
            yield indices[position], reply

    def _capped(self, rows: int) -> int:
        return min(rows, int(self.max_batch_size or rows))
