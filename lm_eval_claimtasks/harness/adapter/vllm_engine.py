"""All calls to vLLM, and to Ray for several copies of a model."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from lm_eval.models.utils import resize_image
from PIL import Image

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import TOP_LOGPROBS, Reply, Token, Usage
from lm_eval_claimtasks.engines.token_logprobs import tokens_within
from lm_eval_claimtasks.files.images import Picture


@dataclass(frozen=True)
class VLLMPrompt:
    """Holds no pixels, so that it is small to send to another process."""

    token_ids: list[int]
    """vLLM expands each image's placeholder. Given text instead, it would add a second BOS."""
    pictures: tuple[Picture, ...]
    sampling_params: Any


def sampling_params(lm: Any, gen_kwargs: dict[str, Any], logprobs: bool) -> Any:
    from vllm import SamplingParams

    eos = lm.tokenizer.decode(lm.eot_token_id)
    options, until, limit = lm.modify_gen_kwargs(gen_kwargs, eos=eos or None)
    if logprobs:
        options["logprobs"] = TOP_LOGPROBS
    try:
        return SamplingParams(max_tokens=limit, stop=until, **options)
    except Exception as error:  # A TypeError, a ValueError or one of vLLM's own types.
        raise ClaimTasksError(f"vLLM refuses these generation settings: {error}") from None


class VLLMEngine:
    """One copy of the model. It keeps its last call's decoded images, for the follow-ups."""

    def __init__(self, llm: Any, lora_request: Any, image_sizes: Sequence[int | None]) -> None:
        self._llm, self._lora_request, self._image_sizes = llm, lora_request, image_sizes
        self._images: dict[Picture, Image.Image] = {}

    def generate(self, prompts: Sequence[VLLMPrompt]) -> list[Reply]:
        needed = {picture for prompt in prompts for picture in prompt.pictures}
        self._images = {picture: self._images[picture] for picture in needed & self._images.keys()}
        for picture in needed - self._images.keys():
            self._images[picture] = resize_image(picture.open(), *self._image_sizes)
        results = self._llm.generate(
            [self._input(prompt) for prompt in prompts],
            sampling_params=[prompt.sampling_params for prompt in prompts],
            use_tqdm=False,
            lora_request=self._lora_request,
        )
        return [_reply(result) for result in results]

    def _input(self, prompt: VLLMPrompt) -> dict[str, Any]:
        if not prompt.pictures:
            return {"prompt_token_ids": prompt.token_ids}
        images = [self._images[picture] for picture in prompt.pictures]
        return {"prompt_token_ids": prompt.token_ids, "multi_modal_data": {"image": images}}


def _reply(result: Any) -> Reply:
    output = result.outputs[0]
    usage = Usage(len(result.prompt_token_ids), len(output.token_ids))
    tokens = None
    if output.logprobs is not None:
        tokens = tokens_within(list(map(_token, output.token_ids, output.logprobs)), output.text)
    return Reply(output.text, output.finish_reason, usage, tokens=tokens)


def _token(token_id: int, candidates: Mapping[int, Any]) -> Token:
    """vLLM's candidates are the likeliest tokens and the chosen one."""
    likeliest = sorted(candidates.values(), key=lambda each: -each.logprob)[:TOP_LOGPROBS]
    chosen = candidates[token_id]
    alternatives = [(each.decoded_token, each.logprob) for each in likeliest]
    return Token(chosen.decoded_token, chosen.logprob, alternatives)


class _RayEngine(VLLMEngine):
    """Loads its own copy of the model, in a Ray actor."""

    def __init__(
        self, model_args: dict[str, Any], lora_request: Any, image_sizes: Sequence[int | None]
    ) -> None:
        from vllm import LLM

        # Ray hands on the driver's environment, and vLLM would take itself for one of its ranks.
        for name in [name for name in os.environ if name.startswith("VLLM_DP_")]:
            del os.environ[name]
        own = {k: v for k, v in model_args.items() if k != "distributed_executor_backend"}
        super().__init__(LLM(**own), lora_request, image_sizes)


@contextmanager
def ray_engines(lm: Any, image_sizes: Sequence[int | None]) -> Iterator[list[Any]]:
    """`data_parallel_size` actors. The harness would load them again for every call."""
    import ray

    actor: Any = ray.remote(num_gpus=lm.tensor_parallel_size)(_RayEngine)
    arguments = lm.model_args, lm.lora_request, image_sizes
    try:
        yield [actor.remote(*arguments) for _ in range(lm.data_parallel_size)]
    finally:
        ray.shutdown()


def first_finished(calls: list[Any]) -> tuple[Any, list[Reply]]:
    """Wait for one of the actors' calls, and return it with its replies."""
    import ray

    (call,), _ = ray.wait(calls)
    return call, ray.get(call)
