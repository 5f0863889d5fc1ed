"""Encode each image once under the model's own `generate`, whatever its architecture.

Multimodal models in transformers turn pixels into embeddings in `get_image_features`. Here that
method is answered from the features of single images, once a prompt has shown that they join up
to what the method itself returns.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import wraps
from typing import Any

import torch
from PIL import Image

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.engines import memory
from lm_eval_claimtasks.engines.lru import LRUCache
from lm_eval_claimtasks.engines.pixels import pixel_digest

_KEPT_FEATURE_BYTES = 512 * 2**20
# The fields of the method's result that a text model reads. The second is a list of levels.
_FEATURES, _DEEPER_FEATURES = "pooler_output", "deepstack_features"
# Encoding images together sums in another order. As a share of the features' norm.
_TOLERANCE_32_BIT = 1e-3
_TOLERANCE_16_BIT = 5e-2

Encode = Callable[[str, Sequence[Image.Image]], Any]
"""The model's own features for a prompt's text and images."""
Join = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class ImagePrompt:
    text: str
    images: Sequence[Image.Image]


class ImageReuse:
    def __init__(self, model: Any, processor: Any, placeholder: str) -> None:
        """`placeholder` stands for an image in the text that the processor takes."""
        owners = [each for each in model.modules() if hasattr(type(each), "get_image_features")]
        self._owner: Any = owners[-1] if owners else None  # Outer ones only pass the call on.
        self._model = model
        self._processor = processor
        self._placeholder = placeholder
        self._features: LRUCache[str, Any] = LRUCache(_KEPT_FEATURE_BYTES)
        self._joins: dict[int, Join | None] = {}
        """How single images' features make a prompt's, or None if they do not.

        By the number of images in the prompt: some processors shrink images that come together.
        """
        self._batch_inputs: Mapping[str, Any] = {}
        self._batch_prompts: Sequence[ImagePrompt] = ()

    def expect(self, inputs: Mapping[str, Any], prompts: Sequence[ImagePrompt]) -> None:
        """Name the batch that comes next: the processor's output, and what it was made from."""
        self._batch_inputs, self._batch_prompts = dict(inputs), prompts

    @contextmanager
    def active(self) -> Iterator[None]:
        if self._owner is None:
            yield
            return
        stock = self._owner.get_image_features

        @wraps(stock)  # `generate` reads the signature.
        def get_image_features(*args: Any, **kwargs: Any) -> Any:
            named = dict(zip(inspect.signature(stock).parameters, args, strict=False)) | kwargs
            reused = self._reuse(stock, named)
            return stock(*args, **kwargs) if reused is None else reused

        with overridden(self._owner, "get_image_features", get_image_features):
            yield

    def _reuse(self, stock: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """The batch's features, or None if the model must compute them itself."""
        inputs, prompts = self._batch_inputs, self._batch_prompts
        self.expect({}, ())
        tensors = {name: value for name, value in arguments.items() if torch.is_tensor(value)}
        if not prompts or not all(_equal(inputs.get(name), each) for name, each in tensors.items()):
            return None  # These are not the pixels that the processor made for the batch.

        def encode(text: str, images: Sequence[Image.Image]) -> Any:
            processed = self._processor(text=[text], images=[list(images)], return_tensors="pt")
            processed = processed.to(self._model.device, self._model.dtype)
            own = {name: processed[name] for name in arguments if name in inputs}
            return stock(**arguments | own)

        try:
            by_prompt = []
            for prompt in prompts:
                if (join := self._join_for(prompt, encode)) is None:
                    return None
                by_prompt.append(join(self._singles(prompt, encode)))
            return _join(by_prompt)
        except Exception as error:  # An unknown architecture may fail in any way.
            if memory.is_out_of_memory(error):
                raise
            log.info("Image features cannot be reused with this model: %r", error)
            self._joins |= {len(prompt.images): None for prompt in prompts}
            return None

    def _join_for(self, prompt: ImagePrompt, encode: Encode) -> Join | None:
        count = len(prompt.images)
        if count not in self._joins:
            expected = encode(prompt.text, prompt.images)
            singles = self._singles(prompt, encode)
            exact = (join for join in (_join, _join_as_one) if _agree(join(singles), expected))
            self._joins[count] = next(exact, None)
        return self._joins[count]

    def _singles(self, prompt: ImagePrompt, encode: Encode) -> list[Any]:
        """The features of each image alone."""
        outputs = []
        for image in prompt.images:
            key = pixel_digest(image)
            if (output := self._features.get(key)) is None:
                output = _join([encode(self._placeholder, [image])])
                self._features.put(key, output, sum(each.nbytes for each in _tensors(output)))
            outputs.append(output)
        return outputs


def _join(outputs: Sequence[Any]) -> Any:
    """One result of `get_image_features` from several, with only what a text model reads."""
    fields = {_FEATURES: _concatenate([output[_FEATURES] for output in outputs])}
    if _DEEPER_FEATURES in outputs[0]:
        levels = zip(*(output[_DEEPER_FEATURES] for output in outputs), strict=True)
        fields[_DEEPER_FEATURES] = [_concatenate(level) for level in levels]
    return type(outputs[0])(**fields)


def _join_as_one(outputs: Sequence[Any]) -> Any:
    """For a model that lists a tensor for each prompt, not one for each image."""
    joined = _join(outputs)
    joined[_FEATURES] = [torch.cat(list(joined[_FEATURES]))]
    return joined


def _concatenate(parts: Sequence[Any]) -> Any:
    """A part is a tensor with a row for each image or token, or a list of tensors."""
    if torch.is_tensor(parts[0]):
        return torch.cat(list(parts))
    return type(parts[0])(tensor for part in parts for tensor in part)


def _tensors(output: Any) -> list[torch.Tensor]:
    tensors: list[torch.Tensor] = []
    for level in (output[_FEATURES], *output.get(_DEEPER_FEATURES, ())):
        tensors += [level] if torch.is_tensor(level) else level
    return tensors


def _agree(found: Any, expected: Any) -> bool:
    if set(expected) - set(found) - {"last_hidden_state", "hidden_states", "attentions"}:
        return False  # The text model may read a field that is unknown here.
    ours, theirs = _tensors(found), _tensors(expected)
    if [each.shape for each in ours] != [each.shape for each in theirs]:
        return False
    tolerance = _TOLERANCE_32_BIT if ours[0].dtype == torch.float32 else _TOLERANCE_16_BIT
    return all(
        torch.dist(one.float(), other.float()) <= tolerance * other.float().norm()
        for one, other in zip(ours, theirs, strict=True)
    )


def _equal(given: object, tensor: torch.Tensor) -> bool:
    return given is tensor or (isinstance(given, torch.Tensor) and given.equal(tensor))
