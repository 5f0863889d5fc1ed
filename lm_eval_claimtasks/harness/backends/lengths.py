"""Refuse prompts that a backend would cut short to fit its context."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lm_eval.models.utils import replace_placeholders, resize_image
from more_itertools import flatten
from PIL import Image

from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.engines.adapters.processors import predicted_image_tokens
from lm_eval_claimtasks.harness.backends.special_tokens import encode, tokenising_for
from lm_eval_claimtasks.harness.requests.visuals import Visuals

Size = tuple[int, int]

# Special tokens, and tokens that merge or split where an image meets the text.
_SLACK = 8
_PIXEL_BOUNDS = {"min_pixels": "shortest_edge", "max_pixels": "longest_edge"}


class _TokenRange(NamedTuple):
    fewest: int
    most: int


class LengthCheck:
    """Remembers what each size of image costs, so that checking one more prompt is cheap."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._image_costs: dict[Size, _TokenRange] = {}

    def refuse_overlong(self, requests: Sequence[Any]) -> None:
        """Raise if a prompt, its images and the longest allowed reply exceed `lm.max_length`."""
        lm = self._lm
        if getattr(lm, "tokenizer", None) is None or not getattr(lm, "tokenized_requests", True):
            return
        limit = lm.max_length
        requests = [request for request in requests if isinstance(request.args[0], str)]
        sizes = [_image_sizes(lm, request) for request in requests]
        self._image_costs |= _image_costs(lm, set(flatten(sizes)) - self._image_costs.keys())
        problems = []
        for request, images in zip(requests, sizes, strict=True):
            reply = _reply_tokens(lm, request.args[1])
            if tokens := self._tokens_if_over(request, images, limit - reply):
                problems.append(
                    f"{request.task_name}, document {request.doc_id}: "
                    f"{tokens} prompt tokens and {reply:,} for the reply"
                )
        refuse(
            problems,
            f"Prompts that do not fit the model's context of {limit:,} tokens",
            "Raise max_length in --model_args if the model allows it, shorten the reply with "
            "--gen_kwargs max_gen_toks=N, or use fewer shots.",
        )

    def _tokens_if_over(self, request: Any, images: list[Size], room: int) -> str | None:
        """Count only as closely as the answer needs: bytes, then tokens, then the processor."""
        lm, context = self._lm, request.args[0]
        fewest = sum(self._image_costs[size].fewest for size in images)
        most = sum(self._image_costs[size].most for size in images)
        if len(context.encode()) + _SLACK + most <= room:
            return None
        tokens = len(encode(lm, request))
        if tokens + most <= room:
            return None
        if images and tokens + fewest > room:
            return f"over {tokens + fewest:,}"
        if images:
            with tokenising_for(lm, request):
                tokens = _processed_length(lm, processor_text(lm, context), images)
        return f"{tokens:,}" if tokens > room else None


def refuse_overlong(lm: Any, requests: Sequence[Any]) -> None:
    LengthCheck(lm).refuse_overlong(requests)


def fit_image(lm: Any, image: Image.Image) -> Image.Image:
    """Apply the backend's own size options."""
    fitted: Image.Image = resize_image(image, lm.image_width, lm.image_height, lm.image_max_side)
    return fitted


def processor_text(lm: Any, context: str) -> str:
    """The context as the backend hands it to its processor."""
    if lm.chat_applied:
        return context
    token = getattr(lm, "image_token", IMAGE)
    return str(replace_placeholders(context, IMAGE, token, lm.max_images))


def _reply_tokens(lm: Any, gen_kwargs: dict[str, Any]) -> int:
    if getattr(lm, "backend", None) == "seq2seq":
        return 0
    limit = gen_kwargs.get("max_gen_toks") or lm.max_gen_toks
    return int(max(limit, gen_kwargs.get("max_new_tokens") or 0))


def _image_sizes(lm: Any, request: Any) -> list[Size]:
    if len(request.args) < 3 or not hasattr(lm, "processor"):
        return []
    extras = request.args[2]
    images = extras.pictures if isinstance(extras, Visuals) else extras["visual"]
    return [image.size for image in images[: lm.max_images]]


def _image_costs(lm: Any, sizes: set[Size]) -> dict[Size, _TokenRange]:
    """The fewest and the most tokens that an image of each size adds to a prompt.

    A processor predicts its patch tokens at no cost, but not the tags and crops around them.
    Those are measured on the images that need the most.
    """
    if not sizes:
        return {}
    predicted = {size: _predicted_tokens(lm, size) for size in sizes}
    extremes = {
        max(sizes, key=lambda size: (predicted[size], size[0] * size[1])),
        max(sizes, key=lambda size: size[0] * size[1]),
        max(sizes, key=lambda size: size[0] / size[1]),
        min(sizes, key=lambda size: size[0] / size[1]),
    }
    token = str(getattr(lm.processor, "image_token", IMAGE))
    errors = [_processed_length(lm, token, [size]) - predicted[size] for size in extremes]
    below, above = min(0, *errors) - _SLACK, max(0, *errors) + _SLACK
    return {size: _TokenRange(count + below, count + above) for size, count in predicted.items()}


def _predicted_tokens(lm: Any, size: Size) -> int:
    if lm.image_width or lm.image_height or lm.image_max_side:
        size = fit_image(lm, Image.new("1", size)).size
    return predicted_image_tokens(lm.processor, size, **_processor_options(lm))


def _processed_length(lm: Any, text: str, sizes: Iterable[Size]) -> int:
    blanks = [fit_image(lm, Image.new("RGB", size, "white")) for size in sizes]
    processed = lm.processor(text=[text], images=blanks, truncation=False, **_processor_options(lm))
    return len(processed["input_ids"][0])


def _processor_options(lm: Any) -> dict[str, Any]:
    """vLLM's `mm_processor_kwargs`, which it gives to its own copy of the processor."""
    options = dict(getattr(lm, "model_args", {}).get("mm_processor_kwargs") or {})
    if options.keys() & _PIXEL_BOUNDS:  # A processor reads these only as a pair.
        size = dict(lm.processor.image_processor.size)
        bounds = {edge: options.pop(name, size[edge]) for name, edge in _PIXEL_BOUNDS.items()}
        options["size"] = bounds
    return options
