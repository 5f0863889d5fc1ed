"""The harness's own transformers backends, which return text and say nothing more of it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from lm_eval.models.utils import postprocess_generated_text
from more_itertools import always_iterable

from lm_eval_claimtasks.replies import LENGTH, STOP, Reply, Usage

Row = tuple[int, list[int], int]
"""A prompt's length, the tokens written after it, and how many were allowed."""


def stock_replies(
    lm: Any, requests: Sequence[Any], generate: Callable[..., Sequence[str]]
) -> list[Reply]:
    """One batch of one kind through `generate`, a stock `generate_until`, watching its tokens."""
    import torch

    options = dict(requests[0].args[1])
    if (seed := options.pop("seed", None)) is not None:
        torch.manual_seed(seed)
    alike = [replace(each, arguments=(each.args[0], options, *each.args[2:])) for each in requests]
    rows: list[Row] = []
    rows_of: dict[str, list[Row]] = defaultdict(list)

    def watching(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            output = method(*args, **kwargs)
            mask = (args[0] if args else kwargs)["attention_mask"]
            rows.extend(_rows(lm, mask, output, kwargs["max_length"]))
            return output

        return call

    def saved(_method: str, args: tuple[Any, ...], _text: str) -> None:
        # Stock sorts a batch, and only its calls to the cache show which row was which prompt's.
        rows_of[args[0]] += [rows.pop(0)] if rows else []

    with ExitStack() as stack:
        stack.enter_context(patch.object(lm, "cache_hook", SimpleNamespace(add_partial=saved)))
        for name in {"_model_generate", "_model_multimodal_generate"} & set(dir(lm)):
            stack.enter_context(patch.object(lm, name, watching(getattr(lm, name))))
        texts = generate(alike, disable_tqdm=True)
    until = [*always_iterable(options.get("until"))]
    return [
        _reply(lm, text, seen.pop(0), until) if (seen := rows_of[request.args[0]]) else Reply(text)
        for request, text in zip(requests, texts, strict=True)
    ]


def think_end(lm: Any) -> str | None:
    """The backend's `think_end_token` as text."""
    token = getattr(lm, "think_end_token", None)
    return lm.tokenizer.decode([token]) if isinstance(token, int) else token


def _rows(lm: Any, mask: Any, output: Any, max_length: int) -> Iterator[Row]:
    start = 1 if lm.backend == "seq2seq" else mask.shape[1]
    for prompt, tokens in zip(mask.sum(1).tolist(), output[:, start:].tolist(), strict=True):
        yield prompt, tokens, max_length - start


def _reply(lm: Any, text: str, row: Row, until: list[str]) -> Reply:
    prompt, tokens, allowed = row
    ends = {lm.eot_token_id, *always_iterable(lm.model.generation_config.eos_token_id)}
    count = next((n for n, token in enumerate(tokens, 1) if token in ends), None)
    written = lm.tok_decode(tokens[:count], skip_special_tokens=False)
    stopped = count or len(tokens) < allowed or any(stop and stop in written for stop in until)
    reply = Reply(text, STOP if stopped else LENGTH, Usage(prompt, count or len(tokens)))
    if not (end := think_end(lm)) or end not in written:
        return reply
    reasoning, _, answer = written.rpartition(end)
    answer = lm.tok_decode(lm.tokenizer.encode(answer, add_special_tokens=False)).lstrip()
    return replace(reply, text=postprocess_generated_text(answer, until, None), reasoning=reasoning)
