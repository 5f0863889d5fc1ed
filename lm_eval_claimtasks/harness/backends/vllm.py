"""Ask vLLM one slice of requests at a time, which bounds memory and saves replies as it goes."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil
from typing import Any

from huggingface_hub import snapshot_download
from more_itertools import split_when

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.reply import LENGTH, STOP, Reply
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.adapter.vllm_engine import (
    VLLMEngine,
    VLLMPrompt,
    first_finished,
    ray_engines,
    sampling_params,
)
from lm_eval_claimtasks.harness.backends import special_tokens
from lm_eval_claimtasks.harness.backends.asking import Done
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.backends.model_identity import SIZE_OPTIONS
from lm_eval_claimtasks.harness.backends.weights import Weights, cached_commits, is_on_disk
from lm_eval_claimtasks.harness.requests.request import Request

# vLLM batches by itself. It holds all the decoded images of a call in memory, and some kilobytes
# for each token that has log-probabilities.
_MOST_REQUESTS = 1024
_MOST_PIXELS = 2**27
_MOST_TOKENS_WITH_LOGPROBS = 2**20


class VLLMBackend(Backend):
    def _own_seed(self) -> int:
        return int(self.lm.model_args.get("seed", super()._own_seed()))

    def _arguments(self) -> dict[str, Any]:
        adapter = self.lm.lora_request.lora_path if self.lm.lora_request else None
        return {**self.given, **self.lm.model_args, "lora_local_path": adapter}

    @cached_property
    def _weights(self) -> Weights | None:
        arguments = self._arguments()
        model, adapter = arguments["model"], arguments["lora_local_path"]
        own_commit = cached_commits(model, arguments["revision"])
        if not own_commit and not is_on_disk(model):
            return None  # It came from another store, such as S3 or ModelScope.
        tokenizer = arguments["tokenizer"] or model
        commits = own_commit + cached_commits(tokenizer, arguments["tokenizer_revision"])
        if adapter and not is_on_disk(adapter):
            snapshot_download(adapter)  # vLLM would fetch it only at the first request.
            commits += cached_commits(adapter)
        # With the older transformers that vLLM needs, 0.2.0 did see the model's own commit.
        return Weights(list(arguments.values()), commits, marks_in_0_2=own_commit or [None])

    def image_limits(self) -> dict[str, Any]:
        return {**super().image_limits(), **(self.lm.model_args.get("mm_processor_kwargs") or {})}

    def prompt_key(self, request: Request) -> object:
        return special_tokens.prompt_key(self.lm, request)

    def _settle(self, decoding: Decoding) -> Decoding:
        decoding = super()._settle(decoding)
        sampling_params(self.lm, decoding.gen_kwargs(), decoding.logprobs)  # vLLM checks them.
        return decoding

    def _converse(self, requests: list[Request], done: Done) -> None:
        """A slice's follow-ups go next, to the engine that still holds its images and prefixes."""
        lm = self.lm
        image_sizes = [getattr(lm, name, None) for name in SIZE_OPTIONS]
        share = ceil(len(requests) / lm.data_parallel_size)
        slices = _slices(requests, min(_MOST_REQUESTS, share))
        if lm.data_parallel_size > 1:
            with ray_engines(lm, image_sizes) as engines:
                self._in_parallel(engines, slices, done)
            return
        engine = VLLMEngine(lm.model, lm.lora_request, image_sizes)
        for part in slices:
            while part:
                part = _follow_ups(part, engine.generate(self._prompts(part)), done)

    def _in_parallel(self, engines: list[Any], slices: Iterator[list[Request]], done: Done) -> None:
        running: dict[Any, tuple[Any, list[Request]]] = {}

        def start(engine: Any, part: list[Request]) -> None:
            if part:
                running[engine.generate.remote(self._prompts(part))] = engine, part

        for engine in engines:
            start(engine, next(slices, []))
        while running:
            call, replies = first_finished(list(running))
            engine, part = running.pop(call)
            start(engine, _follow_ups(part, replies, done) or next(slices, []))

    def _prompts(self, requests: Sequence[Request]) -> list[VLLMPrompt]:
        return [
            VLLMPrompt(
                special_tokens.encode(self.lm, request),
                request.pictures,
                sampling_params(self.lm, request.seeded().args[1], request.decoding.logprobs),
            )
            for request in requests
        ]


def _follow_ups(requests: list[Request], replies: list[Reply], done: Done) -> list[Request]:
    """Hand the replies on, and return the follow-ups that they need.

    If vLLM gave up on a request, this raises once the other replies are saved.
    """
    follow_ups, problems = [], []
    for request, reply in zip(requests, replies, strict=True):
        if reply.finish_reason not in (STOP, LENGTH):
            problems.append(
                f"{request.task_name}, {request.doc['id']}: finish reason {reply.finish_reason!r}"
            )
        elif follow_up := done(request, reply):
            follow_ups.append(follow_up)
    refuse(problems, "Requests that vLLM did not finish", "Check its log. Nothing was scored.")
    return follow_ups


def _slices(requests: Sequence[Request], most_requests: int) -> Iterator[list[Request]]:
    """A slice ends once it is full, but never between two requests on the same images."""
    part: list[Request] = []
    pictures: set[Picture] = set()
    tokens = 0
    for group in split_when(requests, lambda a, b: not a.pictures or a.pictures != b.pictures):
        part += group
        pictures.update(group[0].pictures)
        tokens += sum(each.decoding.limit or 0 for each in group if each.decoding.logprobs)
        pixels = sum(picture.size[0] * picture.size[1] for picture in pictures)
        if (
            len(part) >= most_requests
            or pixels >= _MOST_PIXELS
            or tokens >= _MOST_TOKENS_WITH_LOGPROBS
        ):
            yield part
            part, pictures, tokens = [], set(), 0
    if part:
        yield part
