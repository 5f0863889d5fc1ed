"""Run the vision tower: on many images at once, or on a CPU on each distinct tile or image."""

import hashlib
import inspect
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any

import torch

from lm_eval_claimtasks.engines.adapters import cuda_attention
from lm_eval_claimtasks.engines.adapters.model_settings import (
    attention_implementation,
    using_attention,
)
from lm_eval_claimtasks.engines.lru import LRUCache
from lm_eval_claimtasks.engines.vlm.support import family_of

_KEPT_TILE_BYTES = 256 * 2**20
# On a GPU a lone tile leaves most cores idle, and hashing it costs as much as encoding it.
_ONE_BY_ONE_ON = "cpu"

TowerInputs = dict[str, torch.Tensor]


class Tower:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._dtype, self._device = model.dtype, model.device
        self._input_names = list(inspect.signature(model.model.get_image_features).parameters)
        family = family_of(model)
        self._batch_axis = family.tile_axis or 0
        self._by_tile = family.tile_axis is not None and self._device.type == _ONE_BY_ONE_ON
        # On a CPU one image fills the cores, and a batch only outgrows their caches.
        self._batches_images = family.batches_images and self._device.type != _ONE_BY_ONE_ON
        self._tiles: LRUCache[bytes, torch.Tensor] = LRUCache(_KEPT_TILE_BYTES)

    def inputs(self, processed: Any) -> TowerInputs:
        """What the tower needs of the processor's output for one image."""
        tensors = {name: processed[name] for name in self._input_names if name in processed}
        return tensors | {"pixel_values": tensors["pixel_values"].to(self._dtype)}

    def features(self, images: Sequence[TowerInputs]) -> torch.Tensor:
        """[level, token, width]: the embeddings, then what Qwen3-VL adds in its first layers."""
        if self._by_tile:
            parts = [self._encode_tile(tile) for image in images for tile in self._tiles_of(image)]
        elif self._batches_images:
            parts = [self._encode(list(alike)) for _, alike in groupby(images, self._item_shape)]
        else:
            parts = [self._encode([image]) for image in images]
        return torch.cat(parts, dim=1)

    def _item_shape(self, image: TowerInputs) -> torch.Size:
        return image["pixel_values"].shape[self._batch_axis + 1 :]

    def _tiles_of(self, image: TowerInputs) -> list[TowerInputs]:
        axis = self._batch_axis
        return [
            {name: tensor.narrow(axis, tile, 1) for name, tensor in image.items()}
            for tile in range(image["pixel_values"].shape[axis])
        ]

    def _encode_tile(self, tile: TowerInputs) -> torch.Tensor:
        """An edited copy of a table or figure differs from it in only a few tiles."""
        digest = hashlib.sha256()
        for tensor in tile.values():
            digest.update(tensor.contiguous().view(torch.uint8).numpy().data)
        features = self._tiles.get(digest.digest())
        if features is None:
            features = self._encode([tile])
            self._tiles.put(digest.digest(), features, features.nbytes)
        return features

    def _encode(self, images: Sequence[TowerInputs]) -> torch.Tensor:
        joined = {
            name: torch.cat([image[name].to(self._device) for image in images], self._batch_axis)
            for name in images[0]
        }
        with self._attention(joined):
            output = self._model.model.get_image_features(**joined, return_dict=True)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return torch.stack([torch.cat(list(level)).to(self._device) for level in levels])

    def _attention(self, inputs: TowerInputs) -> AbstractContextManager[None]:
        if "image_grid_thw" in inputs and cuda_attention.is_available(self._device):
            config = self._model.model.visual.config
            if attention_implementation(config) == "sdpa":
                return using_attention(cuda_attention.PACKED, config)
        return nullcontext()
