"""Turn each image into its tokens and features once."""

import sys
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import torch

from lm_eval_claimtasks.engines.vlm.jobs import Source
from lm_eval_claimtasks.engines.vlm.support import CannotShare
from lm_eval_claimtasks.engines.vlm.tower import Inputs, Tower

_KEPT_IMAGES = 16


@dataclass(frozen=True)
class Layout:
    """What a prompt needs to know of an image."""

    serial: int
    text: str
    """What the processor writes in place of the image."""
    tokens: int
    grid: list[int] | None


class Vision:
    def __init__(self, model: Any, processor: Any, threads: Executor) -> None:
        self._processor = processor
        self._image_token_id = model.config.image_token_id
        self._tower = Tower(model)
        self._threads = threads
        self._layouts: dict[Source, Future[Layout]] = {}
        self._pixels: dict[Source, Inputs] = {}
        """Of the images that wait for the tower."""
        self._features: dict[Source, torch.Tensor] = {}
        """The least recently used first."""

    def layout(self, image: Source) -> Future[Layout]:
        if image not in self._layouts:
            self._layouts[image] = self._threads.submit(self._load, image, len(self._layouts))
        return self._layouts[image]

    def features(self, images: Sequence[Source]) -> list[torch.Tensor]:
        """[level, token, width] for each image. The new ones go through the tower together."""
        if new := [image for image in dict.fromkeys(images) if image not in self._features]:
            tokens = [self.layout(image).result().tokens for image in new]
            joined = self._tower.features([self._take_pixels(image) for image in new])
            if joined.shape[1] != sum(tokens):
                raise CannotShare("an image's features do not match its tokens")
            parts = torch.split(joined, tokens, dim=1)
            self._features |= {image: part.clone() for image, part in zip(new, parts, strict=True)}
        for image in images:
            self._features[image] = self._features.pop(image)
        features = [self._features[image] for image in images]
        self._features = dict(list(self._features.items())[-_KEPT_IMAGES:])
        return features

    def _take_pixels(self, image: Source) -> Inputs:
        return self._pixels.pop(image, None) or self._tower.inputs(self._process(image))

    def _load(self, image: Source, serial: int) -> Layout:
        processed = self._process(image)
        self._pixels[image] = self._tower.inputs(processed)
        text = sys.intern(processed["text_replacement_offsets"][0][0]["replacement"])
        ids = processed["input_ids"][0].tolist()
        if self._processor.tokenizer(text)["input_ids"] != ids:
            raise CannotShare("the processor tokenises unlike its tokenizer")
        grid = processed["image_grid_thw"][0].tolist() if "image_grid_thw" in processed else None
        return Layout(serial, text, ids.count(self._image_token_id), grid)

    def _process(self, image: Source) -> Any:
        return self._processor(
            images=[image.open()],
            text=[self._processor.image_token],
            return_text_replacement_offsets=True,
            padding=False,
            truncation=False,
            return_tensors="pt",
        )
