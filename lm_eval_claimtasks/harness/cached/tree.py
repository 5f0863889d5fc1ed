"""Prompts laid out as a tree of tokens, so that what they share is there once."""

from functools import cache

import torch
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.harness.cached.decoder import Layer
from lm_eval_claimtasks.harness.cached.prompts import Prompt

# Attending in blocks bounds the masks, and skips most of what they would hide.
_BLOCK = 256


class Tree:
    """Nodes are numbered in one sequence: a stem that is already computed, then new tokens."""

    def __init__(self, first: Prompt, stem_length: int, stem: list[torch.Tensor]) -> None:
        self.prompts: list[Prompt] = []
        self.starts: list[int] = []
        """Where each prompt's own tokens begin."""
        self.paths: list[torch.Tensor] = []
        """Each prompt's nodes."""
        self.stem_length = self._size = stem_length
        self._stem = stem
        self._memory: list[torch.Tensor] = []
        self._masks: dict[tuple[int | None, torch.device], list[torch.Tensor]] = {}
        self._branch(first, torch.arange(stem_length))

    def add(self, prompt: Prompt, max_new_tokens: int) -> bool:
        """Branch off the previous prompt, if there is room."""
        shared = prompt.shared_with(self.prompts[-1].marks)
        if fits := self._size - self.stem_length + len(prompt) - shared <= max_new_tokens:
            self._branch(prompt, self.paths[-1][:shared])
        return fits

    def new(self, per_prompt: list[torch.Tensor]) -> torch.Tensor:
        """Values for the new nodes, from values for each prompt's tokens along the last axis."""
        pairs = zip(per_prompt, self.starts, strict=True)
        return torch.cat([values[..., start:] for values, start in pairs], dim=-1)

    def memory(self, branch: int) -> list[torch.Tensor]:
        """One prompt's keys and values for each layer, once the tree has been through the model."""
        path = cache(self.paths[branch].to)
        return [layer.index_select(2, path(layer.device)) for layer in self._memory]

    def attend(self, layer: Layer) -> torch.Tensor:
        memory = layer.memory
        if self.stem_length:
            memory = torch.cat([self._stem[layer.index][:, :, : self.stem_length], memory], dim=2)
        self._memory.append(memory)
        keys, values = memory.repeat_interleave(len(layer.query) // memory.shape[1], dim=1)[:, None]
        if (kind := (layer.window, memory.device)) not in self._masks:
            self._masks[kind] = self._block_masks(*kind)
        queries = torch.split(layer.query, _BLOCK, dim=1)
        blocks = [
            scaled_dot_product_attention(
                query[None],
                keys[:, :, : mask.shape[1]],
                values[:, :, : mask.shape[1]],
                mask,
                scale=layer.scale,
            )[0].transpose(0, 1)
            for query, mask in zip(queries, self._masks[kind], strict=True)
        ]
        return torch.cat(blocks)

    def _branch(self, prompt: Prompt, shared: torch.Tensor) -> None:
        own = torch.arange(len(prompt) - len(shared)) + self._size
        self._size += len(own)
        self.prompts.append(prompt)
        self.starts.append(len(shared))
        self.paths.append(torch.cat([shared, own]))

    def _block_masks(self, window: int | None, device: torch.device) -> list[torch.Tensor]:
        """A new node sees the nodes on its prompt's path, within its reach and the window."""
        on_path = torch.zeros(len(self.paths), self._size, dtype=torch.bool)
        depth = torch.zeros(self._size, dtype=torch.long)
        owners, farthest = [], []
        for branch, (prompt, path) in enumerate(zip(self.prompts, self.paths, strict=True)):
            on_path[branch, path] = True
            depth[path] = torch.arange(len(path))
            owners.append(torch.full_like(path, branch))
            farthest.append(path[prompt.reach])
        on_path, depth = on_path.to(device), depth.to(device)
        columns = self.new(owners), self.new(farthest), depth[self.stem_length :]
        masks = []
        blocks = [torch.split(column, _BLOCK) for column in columns]
        for owner, last, own_depth in zip(*blocks, strict=True):
            nodes = torch.arange(int(last.max()) + 1, device=device)
            mask = on_path[owner, : len(nodes)] & (nodes <= last.to(device)[:, None])
            if window:
                mask &= depth[: len(nodes)] > own_depth[:, None] - window
            masks.append(mask)
        return masks
