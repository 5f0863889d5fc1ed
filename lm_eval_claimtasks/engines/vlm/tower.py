"""Run the vision tower: on many images at once, or on a CPU once for each distinct tile."""

import hashlib
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from typing import Any

import torch

from lm_eval_claimtasks.engines.vlm.decoder import attending_by
from lm_eval_claimtasks.engines.vlm.kernels import PACKED, has_ragged_kernels
from lm_eval_claimtasks.engines.vlm.support import FAMILIES

_INPUTS = ("pixel_values", "pixel_attention_mask", "image_grid_thw")
_KEPT_TILE_BYTES = 256 * 2**20
# On a GPU a lone tile leaves most cores idle, and digesting it costs as much as running it.
_TILE_BY_TILE_ON = "cpu"

Inputs = dict[str, torch.Tensor]


class Tower:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._dtype, self._device = model.dtype, model.device
        tile_axis = FAMILIES[model.config.model_type].tile_axis
        self._axis = tile_axis or 0
        self._by_tile = tile_axis is not None and self._device.type == _TILE_BY_TILE_ON
        self._tiles: dict[bytes, torch.Tensor] = {}

    def inputs(self, processed: Any) -> Inputs:
        """What the tower needs of the processor's output for one image."""
        tensors = {name: processed[name] for name in _INPUTS if name in processed}
        return tensors | {"pixel_values": tensors["pixel_values"].to(self._dtype)}

    def features(self, images: Sequence[Inputs]) -> torch.Tensor:
        """[level, token, width]: the embeddings, then what Qwen3-VL adds to its first layers."""
        if self._by_tile:
            parts = [
                self._tile({name: each.narrow(self._axis, tile, 1) for name, each in image.items()})
                for image in images
                for tile in range(image["pixel_values"].shape[self._axis])
            ]
        else:
            alike = groupby(images, lambda image: image["pixel_values"].shape[self._axis + 1 :])
            parts = [self._run(list(run)) for _, run in alike]
        return torch.cat(parts, dim=1)

    def _tile(self, inputs: Inputs) -> torch.Tensor:
        """An edited copy of a table or figure differs from it in only a few tiles."""
        digest = hashlib.sha256()
        for tensor in inputs.values():
            digest.update(tensor.contiguous().view(torch.uint8).numpy().data)
        features = self._tiles.pop(digest.digest(), None)
        features = self._run([inputs]) if features is None else features
        while self._tiles and (len(self._tiles) + 1) * features.nbytes > _KEPT_TILE_BYTES:
            del self._tiles[next(iter(self._tiles))]
        self._tiles[digest.digest()] = features
        return features

    def _run(self, images: Sequence[Inputs]) -> torch.Tensor:
        joined = {
            name: torch.cat([image[name].to(self._device) for image in images], self._axis)
            for name in images[0]
        }
        with self._attention(joined):
            output = self._model.model.get_image_features(**joined, return_dict=True)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return torch.stack([torch.cat(list(level)).to(self._device) for level in levels])

    def _attention(self, inputs: Inputs) -> AbstractContextManager[None]:
        if "image_grid_thw" in inputs and has_ragged_kernels(self._device):
            config = self._model.model.visual.config
            if config._attn_implementation == "sdpa":
                return attending_by(PACKED, config)
        return nullcontext()
