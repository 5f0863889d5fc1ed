"""The harness model: decides which requests share work, and saves each reply as it comes."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.api.model import CacheHook
from lm_eval.models.hf_vlms import HFMultimodalLM
from tqdm import tqdm

from lm_eval_claimtasks.devices import is_out_of_memory
from lm_eval_claimtasks.errors import log
from lm_eval_claimtasks.harness.cached import engine
from lm_eval_claimtasks.harness.cached.jobs import Job, JobReader
from lm_eval_claimtasks.harness.cached.support import CannotShare, model_obstacle
from lm_eval_claimtasks.harness.lengths import refuse_overlong
from lm_eval_claimtasks.harness.patches import CACHED_MODEL
from lm_eval_claimtasks.replies import Reply

_GPU_ROWS = 64
# A CPU gains little from more, and an interruption loses the replies being written.
_CPU_ROWS = 16

Answers = Iterator[tuple[int, Reply]]


class CachedMultimodalLM(HFMultimodalLM):
    """`hf-multimodal` with the same arguments and replies, but no image or prefix read twice."""

    cache_hook: Any

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._obstacles_told: set[str] = set()
        if hasattr(self, "accelerator") and self.world_size == 1:
            # The harness splits the work only over GPUs; CPU processes would each do all of it.
            self._rank = self.accelerator.process_index
            self._world_size = self.accelerator.num_processes

    def generate_until(self, requests: Sequence[Any], disable_tqdm: bool = False) -> list[str]:
        replies = {}
        hidden = disable_tqdm or self.rank != 0
        with tqdm(total=len(requests), disable=hidden, desc="Running generate_until") as progress:
            for index, reply in self.replies(requests):
                self.cache_hook.add_partial("generate_until", requests[index].args, reply.text)
                replies[index] = reply.text
                progress.update()
        return [replies[index] for index in range(len(requests))]

    def replies(self, requests: Sequence[Any]) -> Answers:
        """Each request's index and reply, as soon as it is finished. Saves nothing."""
        refuse_overlong(self, requests)
        jobs = self._shareable(requests)
        # These go first: the stock backend may reject one, and should do so early.
        yield from self._answer_as_stock(
            requests, [i for i in range(len(requests)) if i not in jobs]
        )
        rows = _CPU_ROWS if self.device.type == "cpu" else _GPU_ROWS
        rows = min(max(rows, self.batch_size), self.max_batch_size or rows)
        while jobs and rows:
            try:
                for index, reply in engine.answer(self, list(jobs.values()), rows):
                    del jobs[index]
                    yield index, reply
            except CannotShare as obstacle:
                self._tell(str(obstacle))
                rows = 0
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                rows //= 4
                if rows:
                    log.warning("Out of memory; going on with %d replies at a time.", rows)
                else:
                    self._tell("sharing ran out of memory")
            gc.collect()
        yield from self._answer_as_stock(requests, list(jobs))

    def _shareable(self, requests: Sequence[Any]) -> dict[int, Job]:
        with_images = [index for index, request in enumerate(requests) if len(request.args) > 2]
        if with_images and (reason := model_obstacle(self)):
            self._tell(reason)
            return {}
        reader = JobReader(self)
        jobs = {}
        for index in with_images:
            try:
                jobs[index] = reader.read(index, requests[index])
            except CannotShare as obstacle:
                self._tell(str(obstacle))
        return jobs

    def _answer_as_stock(self, requests: Sequence[Any], indices: list[int]) -> Answers:
        """A batch at a time and of one kind, because stock judges a list by its first request."""
        kinds = defaultdict(list)
        for index in sorted(indices, key=lambda index: -len(requests[index].args[0])):
            args = requests[index].args
            kinds[len(args), repr(args[1])].append(index)
        for kind in kinds.values():
            for start in range(0, len(kind), self.batch_size):
                batch = kind[start : start + self.batch_size]
                yield from zip(
                    batch, self._stock_replies([requests[i] for i in batch]), strict=True
                )

    def _stock_replies(self, requests: list[Any]) -> list[Reply]:
        # Stock would save each reply under a key that leaves the images out.
        hook, self.cache_hook = self.cache_hook, CacheHook(None)
        try:
            return list(map(Reply, super().generate_until(requests, disable_tqdm=True)))
        finally:
            self.cache_hook = hook

    def _tell(self, obstacle: str) -> None:
        if obstacle not in self._obstacles_told:
            self._obstacles_told.add(obstacle)
            log.warning("%s takes the slower stock path, because %s.", CACHED_MODEL, obstacle)
