"""Answer jobs: read each group's prompts once, and write replies of many groups together."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import torch

from lm_eval_claimtasks import replies as finished
from lm_eval_claimtasks.harness.cached.batch import Batch
from lm_eval_claimtasks.harness.cached.cpu import faster_cpu_layers
from lm_eval_claimtasks.harness.cached.decoder import Decoder
from lm_eval_claimtasks.harness.cached.jobs import Job, group
from lm_eval_claimtasks.harness.cached.prefill import Prefill
from lm_eval_claimtasks.harness.cached.prompts import tokenise
from lm_eval_claimtasks.harness.cached.replies import Reply, append_best_tokens
from lm_eval_claimtasks.harness.cached.support import FAMILIES
from lm_eval_claimtasks.harness.cached.tree import Tree
from lm_eval_claimtasks.harness.cached.vision import Vision

_SHARE_OF_FREE_GPU_MEMORY = 0.4
_BYTES_ELSEWHERE = 2 * 2**30


@torch.no_grad()
def answer(lm: Any, jobs: Sequence[Job], max_rows: int) -> Iterator[tuple[int, finished.Reply]]:
    """Each job's index and reply, as soon as it is finished."""
    family = FAMILIES[lm.model.config.model_type]
    decoder = Decoder(lm.model)
    max_tokens = _memory_for_replies(lm.model) // decoder.bytes_per_token
    batch = Batch(decoder, max_rows, max_tokens)
    with ThreadPoolExecutor(1) as loader, faster_cpu_layers(lm.model):
        vision = Vision(lm, family, loader)
        prefill = Prefill(decoder, vision, max_tokens // 2)
        for current, following in pairwise([*group(jobs), []]):
            vision.prefetch(image for job in current[:1] + following[:1] for image in job.images)
            prompts = (tokenise(lm, family, job, vision.layout) for job in current)
            for tree, logits in prefill.run(prompts):
                yield from _start(lm, batch, tree, logits)
            # One step a group lets short replies finish, and long ones gather into a full batch.
            yield from _step(lm, batch)
        while batch.replies:
            yield from _step(lm, batch)


def _start(
    lm: Any, batch: Batch, tree: Tree, logits: torch.Tensor
) -> Iterator[tuple[int, finished.Reply]]:
    replies = [
        Reply(prompt.job.index, prompt.job.rules, prompt.ids, prompt.positions[:, -1].tolist())
        for prompt in tree.prompts
    ]
    append_best_tokens(replies, logits)
    for branch, reply in enumerate(replies):
        if reply.is_finished(lm.tokenizer):
            yield reply.index, _finished(lm, reply)
            continue
        while not batch.has_room(reply):
            yield from _step(lm, batch)
        batch.add(reply, tree.memory(branch))


def _step(lm: Any, batch: Batch) -> Iterator[tuple[int, finished.Reply]]:
    if batch.replies:
        batch.step()
    for reply in batch.replies[::-1]:
        if reply.is_finished(lm.tokenizer):
            yield reply.index, _finished(lm, reply)
            batch.remove(reply)


def _finished(lm: Any, reply: Reply) -> finished.Reply:
    reason = finished.STOP if reply.has_stopped(lm.tokenizer) else finished.LENGTH
    usage = finished.Usage(len(reply.prompt_ids), len(reply.tokens))
    return finished.Reply(reply.text(lm), reason, usage)


def _memory_for_replies(model: Any) -> int:
    gpus = {weight.device for weight in model.parameters() if weight.is_cuda}
    if not gpus:
        return _BYTES_ELSEWHERE
    torch.cuda.empty_cache()
    return int(_SHARE_OF_FREE_GPU_MEMORY * min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus))
