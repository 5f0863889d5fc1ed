"""Generate with the harness's transformers backends, and keep what `generate_until` drops.

These are the steps of the stock `generate_until`, through the backend's own methods. That method
returns text alone: no finish reason, token count or log-probability.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from lm_eval.models.utils import (
    handle_stop_sequences,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from more_itertools import always_iterable, chunked, map_reduce
from transformers import GenerationConfig

from lm_eval_claimtasks.core.reply import LENGTH, STOP, Reply, Usage
from lm_eval_claimtasks.engines.adapters.decoding_loop import choosing_with, decodes_token_by_token
from lm_eval_claimtasks.engines.row_sampler import RowSampler
from lm_eval_claimtasks.engines.token_logprobs import Logprobs, decode_tokens, tokens_within
from lm_eval_claimtasks.harness.adapter import local_models
from lm_eval_claimtasks.harness.backends.asking import kind_of
from lm_eval_claimtasks.harness.backends.lengths import fit_image
from lm_eval_claimtasks.harness.backends.model_identity import think_end
from lm_eval_claimtasks.harness.backends.special_tokens import omits_special_tokens, tokenising_for
from lm_eval_claimtasks.harness.requests.request import Request


def stock_batches(lm: Any, requests: Sequence[Any], size: int) -> Iterator[tuple[int, Reply]]:
    """Each request's position and reply, a batch at a time. Requests may be of any task."""

    def kind(position: int) -> object:
        request = requests[position]
        return (
            kind_of(request),
            omits_special_tokens(lm, request),
            _wants_logprobs(request),
            _seed(request) is None,
        )

    for positions in map_reduce(range(len(requests)), kind).values():
        first = requests[positions[0]]
        if not _has_images(first):  # Similar lengths need less padding. Images stay together.
            positions.sort(key=lambda position: -len(requests[position].args[0]))
        # Beam sampling and assisted decoding draw a whole batch from one random generator.
        alone = _seed(first) is not None and not decodes_token_by_token(lm.model, first.args[1])
        for batch in chunked(positions, 1 if alone else size):
            replies = stock_replies(lm, [requests[position] for position in batch])
            yield from zip(batch, replies, strict=True)


def stock_replies(lm: Any, batch: Sequence[Any]) -> list[Reply]:
    """One call of `generate`, for requests that differ only in prompt, images and seed."""
    first = batch[0]
    options, stops, limit = _settings(lm, first)
    with tokenising_for(lm, first):
        inputs = _encode(lm, batch, limit)
    width = inputs["input_ids"].shape[1]
    prompt_lengths = inputs["attention_mask"].sum(1).tolist()
    start = 1 if lm.backend == "seq2seq" else width  # A separate decoder has only a start token.
    max_length = options.pop("max_length", start + limit)

    sampler = _row_sampler(lm, batch, options, [width - length for length in prompt_lengths])
    if sampler:
        options["custom_generate"] = choosing_with(sampler.choose)
    elif (seed := _seed(first)) is not None:
        torch.manual_seed(seed)
    if _has_images(first):
        output = local_models.generate_from_images(lm, inputs, max_length, stops, **options)
    else:
        output = local_models.generate_from_text(lm, inputs, max_length, stops, **options)

    settings = generation_defaults(lm).to_dict() | options
    allowed = settings["max_new_tokens"] or max_length - start
    end_tokens = {lm.eot_token_id, *always_iterable(settings["eos_token_id"])}
    logprobs = sampler.logprobs() if sampler else []
    replies = []
    for row, tokens in enumerate(output[:, start:].tolist()):
        length = _length_at_stop(lm, tokens, end_tokens, stops)
        cut_off = length is None and len(tokens) >= allowed
        own = logprobs[row] if logprobs else None
        reply = reply_from_tokens(lm, tokens[:length], stops, prompt_lengths[row], cut_off, own)
        replies.append(reply)
    return replies


def reply_from_tokens(
    lm: Any,
    tokens: Sequence[int],
    stops: Sequence[str],
    prompt_tokens: int,
    cut_off: bool,
    logprobs: Logprobs | None = None,
) -> Reply:
    """The text is the stock backend's. All before `think_end_token` is the reasoning."""
    text, reasoning = lm.tok_decode(tokens), None
    if end := think_end(lm):  # It may be a special token, which the text does not show.
        before, mark, answer = lm.tok_decode(tokens, skip_special_tokens=False).rpartition(end)
        if mark:
            reasoning = before
            text = lm.tok_decode(lm.tokenizer.encode(answer, add_special_tokens=False)).lstrip()
    text = postprocess_generated_text(text, list(stops), None)
    reply = Reply(text, LENGTH if cut_off else STOP, Usage(prompt_tokens, len(tokens)), reasoning)
    if logprobs is None:
        return reply
    return replace(reply, tokens=tokens_within(decode_tokens(lm.tokenizer, tokens, logprobs), text))


def generation_defaults(lm: Any) -> GenerationConfig:
    """The model's own. A few subclasses, such as `mamba_ssm`, load models that have none."""
    return getattr(lm.model, "generation_config", None) or GenerationConfig()


def _settings(lm: Any, request: Any) -> tuple[dict[str, Any], list[str], int]:
    """The options for `generate`, the stop sequences and the token limit."""
    options = deepcopy(request.args[1])
    options.pop("seed", None)
    if not _has_images(request):  # Stock passes an image request's options on as they are.
        options = dict(normalize_gen_kwargs(options, lm.max_gen_toks))
    eos = lm.tok_decode(lm.eot_token_id, skip_special_tokens=False)
    stops = handle_stop_sequences(options.pop("until", None), eos=eos)
    limit = options.pop("max_gen_toks", lm.max_gen_toks)
    return options, stops, limit


def _encode(lm: Any, batch: Sequence[Any], limit: int) -> Any:
    prompts = [request.args[0] for request in batch]
    room = lm.max_length if lm.backend == "seq2seq" else lm.max_length - limit
    cutting = {"left_truncate_len": room, "truncation": lm.truncation}
    if _has_images(batch[0]):
        images = [[fit_image(lm, image) for image in each.args[2]["visual"]] for each in batch]
        return lm.tok_batch_multimodal_encode(prompts, images, **cutting)
    ids, mask = lm.tok_batch_encode(prompts, **cutting)
    return {"input_ids": ids.to(lm.device), "attention_mask": mask.to(lm.device)}


def _row_sampler(
    lm: Any, batch: Sequence[Any], options: dict[str, Any], padding: list[int]
) -> RowSampler | None:
    """None where `generate` is to choose the tokens itself."""
    seeds = [seed for request in batch if (seed := _seed(request)) is not None]
    wants_logprobs = _wants_logprobs(batch[0])
    if not (seeds or wants_logprobs) or not decodes_token_by_token(lm.model, options):
        return None
    return RowSampler(seeds, [] if lm.backend == "seq2seq" else padding, wants_logprobs)


def _length_at_stop(lm: Any, tokens: list[int], ends: set[int], stops: list[str]) -> int | None:
    """None if the row never stopped. In a batch, a row runs on until every row has stopped."""

    def has_stopped(length: int) -> bool:
        if not ends.isdisjoint(tokens[:length]):
            return True
        text = lm.tok_decode(tokens[:length], skip_special_tokens=False)
        return any(stop and stop in text for stop in stops)

    if not has_stopped(len(tokens)):
        return None
    return bisect_left(range(len(tokens)), True, key=has_stopped)


def _has_images(request: Any) -> bool:
    return len(request.args) > 2


def _seed(request: Any) -> int | None:
    seed: int | None = request.args[1].get("seed")
    return seed


def _wants_logprobs(request: Any) -> bool:
    return isinstance(request, Request) and request.decoding.logprobs
