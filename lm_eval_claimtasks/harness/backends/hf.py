"""The harness's own transformers backends, which return text and say nothing more of it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from lm_eval.models.utils import postprocess_generated_text
from more_itertools import always_iterable, chunked

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.reply import LENGTH, STOP, Reply, Usage
from lm_eval_claimtasks.harness.backends.base import Backend, Done, of_one_kind, think_end
from lm_eval_claimtasks.harness.backends.weights import weights_in
from lm_eval_claimtasks.harness.requests.request import Request

Row = tuple[int, list[int], int]
"""A prompt's length, the tokens written after it, and how many were allowed."""


class HFBackend(Backend):
    def _arguments(self) -> dict[str, Any]:
        lm, config = self.lm, self.lm.config
        return dict(self.given) | {
            **{name: getattr(lm, name, None) for name in ("revision", "peft", "delta")},
            "dtype": getattr(lm.model, "dtype", None),
            "quantization": getattr(config, "quantization_config", None),
        }

    @cached_property
    def _place(self) -> str:
        lm = self.lm
        if not isinstance(lm.pretrained, str) or not self.given:
            # The caller made the model, and may have trained it since it was read.
            return f"weights {fingerprint([*map(_checksum, lm.model.parameters())])}"
        folder = str(Path(lm.pretrained, self.given.get("subfolder") or ""))
        places = folder, lm.peft, lm.delta, self.given.get("tokenizer")
        return weights_in(places, getattr(lm.config, "_commit_hash", None))

    def image_limits(self) -> dict[str, Any]:
        return {**super().image_limits(), **getattr(self.lm, "pixels", {})}

    def _settle(self, decoding: Decoding) -> Decoding:
        from transformers import GenerationConfig

        known = vars(GenerationConfig())
        refuse(
            (name for name in decoding.other if name not in known),
            "Generation settings that transformers does not have",
            "Take them out. Arguments for the chat template go in --model_args.",
        )
        return super()._settle(decoding)

    def _ask(self, requests: list[Request], done: Done) -> None:
        lm = self.lm
        size = lm._detect_batch_size() if lm.batch_size == "auto" else lm.batch_size
        # A batch a call: stock saves no reply that a later run could find.
        with patch.object(lm, "batch_size_per_gpu", size):
            for kind in of_one_kind(requests):
                if not kind[0].pictures:
                    kind.sort(key=lambda request: -len(request.prompt))
                for batch in chunked(kind, size):
                    replies = stock_replies(lm, [r.seeded() for r in batch], lm.generate_until)
                    for request, reply in zip(batch, replies, strict=True):
                        done(request, reply)


class CachedBackend(HFBackend):
    def _ask(self, requests: list[Request], done: Done) -> None:
        for index, reply in self.lm.replies([request.seeded() for request in requests]):
            done(requests[index], reply)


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
    return with_reasoning(lm, reply, tokens[:count], until)


def with_reasoning(lm: Any, reply: Reply, tokens: Sequence[int], until: list[str]) -> Reply:
    """Split at `think_end_token`, which may be a special token that the text does not show."""
    if not (end := think_end(lm)):
        return reply
    reasoning, mark, answer = lm.tok_decode(tokens, skip_special_tokens=False).rpartition(end)
    if not mark:
        return reply
    answer = lm.tok_decode(lm.tokenizer.encode(answer, add_special_tokens=False)).lstrip()
    return replace(reply, text=postprocess_generated_text(answer, until, None), reasoning=reasoning)


def _checksum(weight: Any) -> int:
    """Of the bits, so that it is exact and the same on every device."""
    import torch

    if weight.is_meta:  # Offloaded to a disk.
        return 0
    local = weight.detach().to_local() if hasattr(weight, "to_local") else weight.detach()
    kind = {1: torch.int8, 2: torch.int16}.get(local.element_size(), torch.int32)
    return int(sum(part.sum() for part in local.flatten().view(kind).split(2**22)))
