"""Turn each image into its tokens and features once."""

import sys
from collections.abc import Iterable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch

from lm_eval_claimtasks.harness.cached.jobs import Source
from lm_eval_claimtasks.harness.cached.support import CannotShare, Family
from lm_eval_claimtasks.harness.cached.tower import Tower
from lm_eval_claimtasks.harness.lengths import fit_image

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
    def __init__(self, lm: Any, family: Family, loader: Executor) -> None:
        self._lm = lm
        self._family = family
        self._tower = Tower(lm, family.tile_axis)
        self._loader = loader
        self._loading: dict[Source, Future[Any]] = {}
        self._layouts: dict[Source, Layout] = {}
        self.features = lru_cache(_KEPT_IMAGES)(self._features)

    def prefetch(self, images: Iterable[Source]) -> None:
        """Decode and resize in the background, so that the accelerator need not wait."""
        for image in images:
            if image not in self._layouts and image not in self._loading:
                self._loading[image] = self._loader.submit(self._process, image)

    def layout(self, image: Source) -> Layout:
        if image not in self._layouts:
            self.features(image)
        return self._layouts[image]

    def _features(self, image: Source) -> torch.Tensor:
        loading = self._loading.pop(image, None) or self._loader.submit(self._process, image)
        processed = loading.result()
        features = self._tower.features(processed)
        if image not in self._layouts:
            self._layouts[image] = self._read_layout(processed, features.shape[1])
        return features

    def _process(self, image: Source) -> Any:
        picture = fit_image(self._lm, image.open())
        processor = self._lm.processor
        return processor(
            images=[picture.convert("RGB") if self._lm.rgb else picture],
            text=[processor.image_token],
            return_text_replacement_offsets=True,
            padding=False,
            truncation=False,
            return_tensors="pt",
        )

    def _read_layout(self, processed: Any, tokens: int) -> Layout:
        text = sys.intern(processed["text_replacement_offsets"][0][0]["replacement"])
        if self._lm.tokenizer(text)["input_ids"] != processed["input_ids"][0].tolist():
            raise CannotShare("the processor tokenises unlike its tokenizer")
        grid = processed["image_grid_thw"][0].tolist() if self._family.grid_positions else None
        return Layout(len(self._layouts), text, tokens, grid)
