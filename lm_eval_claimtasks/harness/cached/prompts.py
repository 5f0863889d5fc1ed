"""A job's tokens and positions, as the model's processor and `generate` would make them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from lm_eval_claimtasks.harness.cached.jobs import Job, Source
from lm_eval_claimtasks.harness.cached.support import CannotShare, Family
from lm_eval_claimtasks.harness.cached.vision import Layout


@dataclass(frozen=True)
class Prompt:
    job: Job
    ids: torch.Tensor
    marks: torch.Tensor
    """The ids, but negative and particular to the image at an image's tokens.

    Two prompts have the same keys and values for as long as their marks agree.
    """
    positions: torch.Tensor
    """[rotary axis, token]"""
    reach: torch.Tensor
    """The last token that each token attends to."""
    image_tokens: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def shared_with(self, marks: torch.Tensor) -> int:
        """How many tokens can be reused. The last never is: its output starts the reply."""
        most = min(len(self) - 1, len(marks))
        return int((self.marks[:most] == marks[:most]).cumprod(0).sum())

    def images_from(self, start: int) -> list[tuple[Source, int]]:
        """The images with tokens at or after `start`, and how many of their tokens precede it."""
        skipped = int((self.marks[:start] < 0).sum())
        images = []
        for image, tokens in zip(self.job.images, self.image_tokens, strict=True):
            if skipped < tokens:
                images.append((image, skipped))
            skipped = max(0, skipped - tokens)
        return images


def tokenise(lm: Any, family: Family, job: Job, layout_of: Callable[[Source], Layout]) -> Prompt:
    layouts = [layout_of(image) for image in job.images]
    first, *rest = job.text.split(lm.processor.image_token)
    text = first + "".join(each.text + after for each, after in zip(layouts, rest, strict=True))
    ids = torch.tensor(lm.tokenizer(text)["input_ids"])
    is_image = ids == lm.model.config.image_token_id
    image_tokens = tuple(layout.tokens for layout in layouts)
    if is_image.sum() != sum(image_tokens):
        raise CannotShare("a prompt's image tokens do not match its images")
    serials = torch.tensor([-1 - layout.serial for layout in layouts])
    marks = ids.masked_scatter(is_image, serials.repeat_interleave(torch.tensor(image_tokens)))
    order = torch.arange(len(ids))
    positions = (
        _grid_positions(lm, ids, is_image, layouts) if family.grid_positions else order[None]
    )
    reach = _image_ends(is_image) if family.two_way_images else order
    return Prompt(job, ids, marks, positions, reach, image_tokens)


def _grid_positions(
    lm: Any, ids: torch.Tensor, is_image: torch.Tensor, layouts: list[Layout]
) -> torch.Tensor:
    positions: torch.Tensor = lm.model.model.get_rope_index(
        ids[None],
        mm_token_type_ids=is_image[None].int(),
        image_grid_thw=torch.tensor([layout.grid for layout in layouts]),
    )[0]
    return positions[:, 0]


def _image_ends(is_image: torch.Tensor) -> torch.Tensor:
    """For an image token, the last token of its run; for any other, itself."""
    _, runs = torch.unique_consecutive(is_image, return_counts=True)
    ends = (runs.cumsum(0) - 1).repeat_interleave(runs)
    return torch.where(is_image, ends, torch.arange(len(is_image)))
