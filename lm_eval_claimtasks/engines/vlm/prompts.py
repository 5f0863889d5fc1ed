"""A job's tokens and positions, as the model's processor and `generate` would make them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_claimtasks.engines.vlm.jobs import Job, Source, group
from lm_eval_claimtasks.engines.vlm.support import FAMILIES, CannotShare
from lm_eval_claimtasks.engines.vlm.vision import Layout, Vision

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Prompt:
    job: Job
    ids: Integers
    marks: Integers
    """The ids, but negative and particular to the image at an image's tokens.

    Two prompts have the same keys and values for as long as their marks agree.
    """
    positions: Integers
    """[rotary axis, token]"""
    ahead: Integers
    """How many later tokens each token attends to."""
    image_tokens: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.ids)

    def shared_with(self, other: "Prompt") -> int:
        """How many tokens can be reused. The last never is: its output starts the reply."""
        most = min(len(self) - 1, len(other))
        return int(np.append(self.marks[:most] == other.marks[:most], False).argmin())

    def images_from(self, start: int) -> list[tuple[Source, int]]:
        """The images with tokens at or after `start`, and how many of their tokens precede it."""
        skipped = int((self.marks[:start] < 0).sum())
        images = []
        for image, tokens in zip(self.job.images, self.image_tokens, strict=True):
            if skipped < tokens:
                images.append((image, skipped))
            skipped = max(0, skipped - tokens)
        return images


class Prompter:
    """Makes the prompts on other threads, so that the accelerator need not wait for them."""

    def __init__(
        self, model: Any, processor: Any, vision: Vision, threads: Executor, jobs: Iterable[Job]
    ) -> None:
        self._groups = deque(group(jobs))
        self._coming: deque[Future[list[Prompt]]] = deque()
        self._model = model
        self._processor = processor
        self._family = FAMILIES[model.config.model_type]
        self._vision = vision
        self._threads = threads
        # A call that changes the tokenizer's padding fails while another thread is using it.
        processor.tokenizer("")

    def prompts(self, groups_ahead: int) -> Iterator[Prompt]:
        while self._groups or self._coming:
            self.prepare(groups_ahead + 1)
            yield from self._coming.popleft().result()

    def prepare(self, groups: int) -> None:
        """Have this many groups ready or under way."""
        while self._groups and len(self._coming) < groups:
            jobs = self._groups.popleft()
            layouts = [self._vision.layout(image) for image in jobs[0].images]
            self._coming.append(self._threads.submit(self._tokenise_all, jobs, layouts))

    def _tokenise_all(self, jobs: list[Job], coming: list[Future[Layout]]) -> list[Prompt]:
        layouts = [each.result() for each in coming]
        return [self._tokenise(job, layouts) for job in jobs]

    def _tokenise(self, job: Job, layouts: list[Layout]) -> Prompt:
        first, *rest = job.text.split(self._processor.image_token, len(layouts))
        text = first + "".join(each.text + after for each, after in zip(layouts, rest, strict=True))
        encoded = self._processor.tokenizer(text, add_special_tokens=job.add_special_tokens)
        ids = np.array(encoded["input_ids"], np.int64)
        # With no image to put there, the model reads an image token as any other.
        is_image = (ids == self._model.config.image_token_id) & bool(layouts)
        image_tokens = tuple(layout.tokens for layout in layouts)
        if is_image.sum() != sum(image_tokens):
            raise CannotShare("a prompt's image tokens do not match its images")
        if not len(ids):
            raise CannotShare("a prompt is empty")
        marks = ids.copy()
        marks[is_image] = np.repeat([-1 - layout.serial for layout in layouts], image_tokens)
        ahead = _rest_of_image(is_image) if self._family.two_way_images else np.zeros_like(ids)
        return Prompt(job, ids, marks, self._positions(ids, is_image, layouts), ahead, image_tokens)

    def _positions(self, ids: Integers, is_image: NDArray[np.bool_], layouts: list[Layout]) -> Any:
        if not self._family.grid_positions:
            return np.arange(len(ids))[None]
        positions, _ = self._model.model.get_rope_index(
            torch.from_numpy(ids)[None],
            mm_token_type_ids=torch.from_numpy(is_image)[None].int(),
            image_grid_thw=torch.tensor([layout.grid for layout in layouts]),
        )
        return positions[:, 0].numpy()


def _rest_of_image(is_image: NDArray[np.bool_]) -> Integers:
    order = np.arange(len(is_image))
    text = np.append(order[~is_image], len(order))
    return np.where(is_image, text[np.searchsorted(text, order)] - 1 - order, 0)
