"""Requests that the engine cannot take go through the model's own `generate`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from more_itertools import chunked
from PIL import Image

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.engines import memory
from lm_eval_claimtasks.engines.image_reuse import ImagePrompt, ImageReuse
from lm_eval_claimtasks.harness.backends.lengths import processor_text
from lm_eval_claimtasks.harness.backends.stock_generation import stock_batches

Finished = Callable[[int, Reply], Any]
"""Takes a request's index and reply. It may return a follow-up, which then has that index."""

# Follow-ups are answered after this many batches, while their images' features are still held.
_BATCHES_IN_A_ROUND = 4


def answer_by_stock(lm: Any, requests: dict[int, Any], finished: Finished, size: int) -> None:
    """The batch size is halved whenever memory runs out."""
    pending = dict(requests)

    def attempt(unanswered: dict[int, Any], size: int) -> Iterator[tuple[int, Reply]]:
        for indices in chunked(_in_order(unanswered), _BATCHES_IN_A_ROUND * size):
            while indices:
                for position, reply in stock_batches(lm, [pending[i] for i in indices], size):
                    yield indices[position], reply
                indices = [index for index in indices if index in pending]

    for index, reply in memory.halving(attempt, pending, size):
        if follow_up := finished(index, reply):
            pending[index] = follow_up


def _in_order(requests: dict[int, Any]) -> list[int]:
    """Requests with images stay together by image. The others need less padding when sorted."""
    with_images = [index for index, request in requests.items() if len(request.args) > 2]
    without = [index for index, request in requests.items() if len(request.args) <= 2]
    return with_images + sorted(without, key=lambda index: -len(requests[index].args[0]))


@contextmanager
def reusing_images(lm: Any) -> Iterator[None]:
    """Within this, `generate` encodes each image once, if that proves to change nothing."""
    reuse = ImageReuse(lm.model, lm.processor, _placeholder(lm))
    stock_encode = lm.tok_batch_multimodal_encode

    def encode(texts: Sequence[str], images: Sequence[list[Image.Image]], **options: Any) -> Any:
        inputs = stock_encode(texts, images, **options)
        prompts = [
            ImagePrompt(processor_text(lm, text), _as_given_to_processor(lm, own))
            for text, own in zip(texts, images, strict=True)
        ]
        reuse.expect(inputs, prompts)
        return inputs

    with reuse.active(), overridden(lm, "tok_batch_multimodal_encode", encode):
        yield


def _placeholder(lm: Any) -> str:
    return str(getattr(lm.processor, "image_token", lm.image_token))


def _as_given_to_processor(lm: Any, images: list[Image.Image]) -> list[Image.Image]:
    images = images[: lm.max_images]
    return [image.convert("RGB") for image in images] if lm.rgb else images
