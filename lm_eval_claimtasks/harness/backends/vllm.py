"""vLLM in slices: each chart's claims together, few images in memory, and every slice saved."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from lm_eval.models.utils import resize_image

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply, Usage
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends.base import SIZE_OPTIONS, Backend, Done
from lm_eval_claimtasks.harness.backends.weights import weights_in
from lm_eval_claimtasks.harness.requests.request import Request

# vLLM batches by itself, and holds every decoded image of a call in memory.
_MOST_REQUESTS, _MOST_PIXELS = 1024, 2**27


@dataclass(frozen=True)
class _Prompt:
    """Holds no pixels, so that it is small to send to another process."""

    content: str | list[int]
    pictures: tuple[Picture, ...]
    sampling: Any


class VLLMBackend(Backend):
    def _own_seed(self) -> int:
        return int(self.lm.model_args.get("seed", super()._own_seed()))

    def _arguments(self) -> dict[str, Any]:
        adapter = getattr(self.lm.lora_request, "lora_path", None)
        return {**self.given, **self.lm.model_args, "lora_local_path": adapter}

    @cached_property
    def _place(self) -> str:
        config = getattr(self.lm, "_config", None)
        return weights_in(self._arguments().values(), getattr(config, "_commit_hash", None))

    def image_limits(self) -> dict[str, Any]:
        return {**super().image_limits(), **(self.lm.model_args.get("mm_processor_kwargs") or {})}

    def _settle(self, decoding: Decoding) -> Decoding:
        decoding = super()._settle(decoding)
        try:
            self._sampling(decoding.gen_kwargs())
        except (TypeError, ValueError) as error:
            raise ClaimTasksError(f"vLLM refuses these generation settings: {error}") from None
        return decoding

    def sent_as_in_format_1(self, decoding: Decoding) -> bool:
        # Its keys left the processor's arguments out.
        resized = self.lm.model_args.get("mm_processor_kwargs")
        return super().sent_as_in_format_1(decoding) and not resized

    def _sampling(self, gen_kwargs: dict[str, Any]) -> Any:
        from vllm import SamplingParams

        eos = self.lm.tokenizer.decode(self.lm.eot_token_id)
        options, until, limit = self.lm.modify_gen_kwargs(gen_kwargs, eos=eos or None)
        return SamplingParams(max_tokens=limit, stop=until, **options)

    def _prompt(self, request: Request) -> _Prompt:
        content = request.prompt if request.pictures else self.lm.tok_encode(request.prompt)
        return _Prompt(content, request.pictures, self._sampling(request.seeded().args[1]))

    def _ask(self, requests: list[Request], done: Done) -> None:
        lm, copies = self.lm, self.lm.data_parallel_size
        sizes = [getattr(lm, name, None) for name in SIZE_OPTIONS]
        slices = _slices(requests, min(_MOST_REQUESTS, -(-len(requests) // copies)))
        jobs = ((part, [*map(self._prompt, part)]) for part in slices)

        def finish(part: list[Request], replies: list[Reply]) -> None:
            for request, reply in zip(part, replies, strict=True):
                done(request, reply)

        if copies > 1:
            _in_parallel(lm, sizes, jobs, finish)
            return
        for part, prompts in jobs:
            finish(part, _generate(lm.model, lm.lora_request, sizes, prompts))


def _slices(requests: Sequence[Request], most: int) -> Iterator[list[Request]]:
    part: list[Request] = []
    shown: set[Picture] = set()
    for pictures, group in groupby(requests, lambda request: request.pictures or request):
        part += group
        shown.update(pictures if isinstance(pictures, tuple) else ())
        if len(part) >= most or sum(p.size[0] * p.size[1] for p in shown) >= _MOST_PIXELS:
            yield part
            part, shown = [], set()
    if part:
        yield part


def _generate(llm: Any, lora: Any, sizes: list[Any], prompts: Sequence[_Prompt]) -> list[Reply]:
    shown = dict.fromkeys(picture for prompt in prompts for picture in prompt.pictures)
    images = {picture: resize_image(picture.open(), *sizes) for picture in shown}
    inputs = [
        {"prompt": p.content, "multi_modal_data": {"image": [images[i] for i in p.pictures]}}
        if p.pictures
        else {"prompt_token_ids": p.content}
        for p in prompts
    ]
    sampling = [prompt.sampling for prompt in prompts]
    replies = []
    for result in llm.generate(inputs, sampling_params=sampling, use_tqdm=False, lora_request=lora):
        output = result.outputs[0]
        usage = Usage(len(result.prompt_token_ids), len(output.token_ids))
        replies.append(Reply(output.text, output.finish_reason, usage))
    return replies


class _Copy:
    """One of several copies of the model. The harness would load them again for every call."""

    def __init__(self, model_args: dict[str, Any], lora: Any, sizes: list[Any]) -> None:
        from vllm import LLM

        # Ray hands on the driver's environment, and vLLM would take itself for one of its ranks.
        for name in [name for name in os.environ if name.startswith("VLLM_DP_")]:
            del os.environ[name]
        own = {k: v for k, v in model_args.items() if k != "distributed_executor_backend"}
        self._generate = partial(_generate, LLM(**own), lora, sizes)

    def generate(self, prompts: Sequence[_Prompt]) -> list[Reply]:
        return self._generate(prompts)


def _in_parallel(
    lm: Any,
    sizes: list[Any],
    jobs: Iterator[tuple[list[Request], list[_Prompt]]],
    finish: Callable[[list[Request], list[Reply]], None],
) -> None:
    import ray

    actor: Any = ray.remote(num_gpus=lm.tensor_parallel_size)(_Copy)
    running: dict[Any, tuple[Any, list[Request]]] = {}

    def hand_on(copy: Any) -> None:
        if job := next(jobs, None):
            running[copy.generate.remote(job[1])] = copy, job[0]

    try:
        for _ in range(lm.data_parallel_size):
            hand_on(actor.remote(lm.model_args, lm.lora_request, sizes))
        while running:
            (ready,), _ = ray.wait(list(running))
            copy, part = running.pop(ready)
            finish(part, ray.get(ready))
            hand_on(copy)
    finally:
        ray.shutdown()
