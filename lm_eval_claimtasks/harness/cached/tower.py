"""Run the vision tower. On a CPU, run it once for each distinct tile."""

import hashlib
from typing import Any

import torch

_INPUTS = ("pixel_values", "pixel_attention_mask", "image_grid_thw")
_KEPT_TILE_BYTES = 256 * 2**20

Inputs = dict[str, torch.Tensor]


class Tower:
    def __init__(self, lm: Any, tile_axis: int | None) -> None:
        self._lm = lm
        # On a GPU a lone tile leaves most cores idle, and digesting it costs as much as running it.
        self._tile_axis = tile_axis if lm.device.type == "cpu" else None
        self._tiles: dict[bytes, torch.Tensor] = {}

    def features(self, processed: Any) -> torch.Tensor:
        """[level, token, width]: the embeddings, then what Qwen3-VL adds to its first layers."""
        inputs = {name: processed[name] for name in _INPUTS if name in processed}
        if (axis := self._tile_axis) is None:
            return self._run(inputs)
        tiles = [
            self._tile({name: tensor.narrow(axis, tile, 1) for name, tensor in inputs.items()})
            for tile in range(inputs["pixel_values"].shape[axis])
        ]
        return torch.cat(tiles, dim=1)

    def _tile(self, inputs: Inputs) -> torch.Tensor:
        """An edited copy of a table or figure differs from it in only a few tiles."""
        digest = hashlib.sha256()
        for tensor in inputs.values():
            digest.update(tensor.contiguous().view(torch.uint8).numpy().data)
        features = self._tiles.pop(digest.digest(), None)
        features = self._run(inputs) if features is None else features
        while self._tiles and (len(self._tiles) + 1) * features.nbytes > _KEPT_TILE_BYTES:
            del self._tiles[next(iter(self._tiles))]
        self._tiles[digest.digest()] = features
        return features

    def _run(self, inputs: Inputs) -> torch.Tensor:
        model, device = self._lm.model, self._lm.device
        placed = {
            name: tensor.to(device, model.dtype if tensor.is_floating_point() else None)
            for name, tensor in inputs.items()
        }
        output = model.model.get_image_features(**placed, return_dict=True)
        levels = [output.pooler_output, *(output.get("deepstack_features") or ())]
        return torch.stack([torch.cat(list(level)).to(device) for level in levels])
