"""Read prompts into the model, reusing the prefixes that earlier ones computed."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from lm_eval_claimtasks.harness.cached.decoder import Decoder
from lm_eval_claimtasks.harness.cached.prompts import Prompt
from lm_eval_claimtasks.harness.cached.tree import Tree
from lm_eval_claimtasks.harness.cached.vision import Vision

_PASS_TOKENS = 2048
_PASS_PROMPTS = 64
_KEPT_PROMPTS = 8


@dataclass(frozen=True)
class _Kept:
    marks: torch.Tensor
    memory: list[torch.Tensor]


class Prefill:
    """Keeps the latest prompt of each lead, so tasks with different shots can take turns."""

    def __init__(self, decoder: Decoder, vision: Vision, max_kept_tokens: int) -> None:
        self._decoder = decoder
        self._vision = vision
        self._max_kept_tokens = max_kept_tokens
        self._kept: dict[Hashable, _Kept] = {}

    def run(self, prompts: Iterable[Prompt]) -> Iterator[tuple[Tree, torch.Tensor]]:
        """Each pass's tree, and the logits that follow its prompts. Sorted prompts share most."""
        tree = None
        for prompt in prompts:
            if tree and (len(tree.prompts) == _PASS_PROMPTS or not tree.add(prompt, _PASS_TOKENS)):
                yield tree, self._compute(tree)
                tree = None
            tree = tree or self._plant(prompt)
        if tree:
            yield tree, self._compute(tree)

    def _plant(self, prompt: Prompt) -> Tree:
        stems = [(prompt.shared_with(kept.marks), kept.memory) for kept in self._kept.values()]
        return Tree(prompt, *max(stems, key=lambda stem: stem[0], default=(0, [])))

    def _compute(self, tree: Tree) -> torch.Tensor:
        marks = tree.new([prompt.marks for prompt in tree.prompts])
        embeddings = self._decoder.embed(marks.clamp(min=0))
        features = [
            self._vision.features(image)[:, skipped:]
            for prompt, start in zip(tree.prompts, tree.starts, strict=True)
            for image, skipped in prompt.images_from(start)
        ]
        extras: dict[str, Any] = {}
        if features:
            is_image = (marks < 0).to(embeddings.device)
            first, *deeper = torch.cat(features, dim=1).to(embeddings)
            embeddings[is_image] = first
            if deeper:
                extras = {"visual_pos_masks": is_image[None], "deepstack_visual_embeds": deeper}
        positions = tree.new([prompt.positions for prompt in tree.prompts])
        ends = [int(path[-1]) - tree.stem_length for path in tree.paths]
        logits = self._decoder.logits(embeddings, positions, tree.attend, ends, **extras)
        self._keep(tree.prompts[-1], tree.memory(-1))
        return logits

    def _keep(self, prompt: Prompt, memory: list[torch.Tensor]) -> None:
        self._kept.pop(prompt.job.lead, None)
        while self._kept and (
            len(self._kept) >= _KEPT_PROMPTS
            or len(prompt) + sum(len(kept.marks) for kept in self._kept.values())
            > self._max_kept_tokens
        ):
            del self._kept[next(iter(self._kept))]
        self._kept[prompt.job.lead] = _Kept(prompt.marks, memory)
