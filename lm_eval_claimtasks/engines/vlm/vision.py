"""Turn each image into its tokens and features once."""

import sys
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import torch

from lm_eval_claimtasks.engines.lru import LRUCache
from lm_eval_claimtasks.engines.vlm.jobs import CannotShare, ImageSource
from lm_eval_claimtasks.engines.vlm.tower import Tower, TowerInputs

_KEPT_IMAGES = 16


@dataclass(frozen=True)
class ImageLayout:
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
        self._layouts: dict[ImageSource, Future[ImageLayout]] = {}
        self._pixels: dict[ImageSource, TowerInputs] = {}
        """Of the images that wait for the tower."""
        self._features: LRUCache[ImageSource, torch.Tensor] = LRUCache(_KEPT_IMAGES)

    def layout(self, image: ImageSource) -> Future[ImageLayout]:
        if image not in self._layouts:
            self._layouts[image] = self._threads.submit(self._load, image, len(self._layouts))
        return self._layouts[image]

    def features(self, images: Sequence[ImageSource]) -> dict[ImageSource, torch.Tensor]:
        """[level, token, width] for each image. The new ones go through the tower together."""
        found = {image: self._features.get(image) for image in images}
        kept = {image: features for image, features in found.items() if features is not None}
        new = [image for image in found if image not in kept]
        return kept | self._encode(new) if new else kept

    def drop_pixels(self, images: Sequence[ImageSource]) -> None:
        """For images that may never be encoded. If one is after all, it is decoded again."""
        for image in images:
            self._pixels.pop(image, None)

    def _encode(self, images: Sequence[ImageSource]) -> dict[ImageSource, torch.Tensor]:
        tokens = [self.layout(image).result().tokens for image in images]
        joined = self._tower.features([self._take_pixels(image) for image in images])
        if joined.shape[1] != sum(tokens):
            raise CannotShare("an image's features do not match its tokens")
        encoded = {}
        for image, part in zip(images, torch.split(joined, tokens, dim=1), strict=True):
            encoded[image] = part.clone()
            self._features.put(image, encoded[image])
        return encoded

    def _take_pixels(self, image: ImageSource) -> TowerInputs:
        return self._pixels.pop(image, None) or self._tower.inputs(self._process(image))

    def _load(self, image: ImageSource, serial: int) -> ImageLayout:
        processed = self._process(image)
        self._pixels[image] = self._tower.inputs(processed)
        text = sys.intern(processed["text_replacement_offsets"][0][0]["replacement"])
        ids = processed["input_ids"][0].tolist()
        if self._processor.tokenizer(text)["input_ids"] != ids:
            raise CannotShare("the processor tokenises unlike its tokenizer")
        grid = processed["image_grid_thw"][0].tolist() if "image_grid_thw" in processed else None
        return ImageLayout(serial, text, ids.count(self._image_token_id), grid)

    def _process(self, image: ImageSource) -> Any:
        return self._processor(
            images=[image.open()],
            text=[self._processor.image_token],
            return_text_replacement_offsets=True,
            padding=False,
            truncation=False,
            return_tensors="pt",
        )
