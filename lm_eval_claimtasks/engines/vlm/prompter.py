"""A job's tokens and positions, as the model's processor and `generate` would make them."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_claimtasks.engines.vlm.jobs import CannotShare, ImageSource, Job, group
from lm_eval_claimtasks.engines.vlm.support import family_of
from lm_eval_claimtasks.engines.vlm.vision import ImageLayout, Vision

Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Prompt:
    job: Job
    ids: Integers
    content_ids: Integers
    """The ids, except that each image's tokens have a negative number unique to that image.

    Two prompts have the same keys and values for as long as these agree.
    """
    positions: Integers
    """[rotary axis, token]"""
    image_tokens: tuple[int, ...]
    """How many tokens each image has."""
    branch_points: set[int] = field(default_factory=set)
    """The lengths of its prefixes that later prompts will share."""

    def __len__(self) -> int:
        return len(self.ids)

    def images_from(self, start: int) -> list[tuple[ImageSource, int]]:
        """The images with tokens at or after `start`, and how many of their tokens precede it."""
        skipped = int((self.content_ids[:start] < 0).sum())
        images = []
        for image, tokens in zip(self.job.images, self.image_tokens, strict=True):
            if skipped < tokens:
                images.append((image, skipped))
            skipped = max(0, skipped - tokens)
        return images


def common_prefix_length(first: Integers, second: Integers) -> int:
    shorter = min(len(first), len(second))
    differences = np.flatnonzero(first[:shorter] != second[:shorter])
    return int(differences[0]) if len(differences) else shorter


class Prompter:
    """Makes the prompts on other threads, so that the accelerator need not wait for them."""

    def __init__(
        self, model: Any, processor: Any, vision: Vision, threads: Executor, jobs: Iterable[Job]
    ) -> None:
        self._groups = deque(group(jobs))
        self._started: deque[Future[list[Prompt]]] = deque()
        self._model = model
        self._processor = processor
        self._vision = vision
        self._threads = threads
        # This resets the tokenizer's padding, which would fail once another thread is using it.
        processor.tokenizer("")

    def prompts(self, groups_ahead: int) -> Iterator[Prompt]:
        while self._groups or self._started:
            self.prepare(groups_ahead + 1)
            yield from self._started.popleft().result()

    def prepare(self, groups: int) -> None:
        """Have this many groups ready or under way."""
        while self._groups and len(self._started) < groups:
            jobs = self._groups.popleft()
            layouts = [self._vision.layout(image) for image in jobs[0].images]
            self._started.append(self._threads.submit(self._tokenise_group, jobs, layouts))

    def prompt_now(self, job: Job) -> Prompt:
        return self._tokenise(job, [self._vision.layout(image).result() for image in job.images])

    def _tokenise_group(self, jobs: list[Job], futures: list[Future[ImageLayout]]) -> list[Prompt]:
        layouts = [future.result() for future in futures]
        prompts = [self._tokenise(job, layouts) for job in jobs]
        _note_branch_points(prompts)
        return prompts

    def _tokenise(self, job: Job, layouts: list[ImageLayout]) -> Prompt:
        text, *after_images = job.text.split(self._processor.image_token, len(layouts))
        for layout, after in zip(layouts, after_images, strict=True):
            text += layout.text + after
        encoded = self._processor.tokenizer(text, add_special_tokens=job.add_special_tokens)
        ids = np.array(encoded["input_ids"], np.int64)
        if not len(ids):
            raise CannotShare("a prompt is empty")
        content_ids = ids.copy()
        image_tokens = tuple(layout.tokens for layout in layouts)
        if layouts:  # In a prompt without images, the model reads an image token as any other.
            is_image = ids == self._model.config.image_token_id
            if is_image.sum() != sum(image_tokens):
                raise CannotShare("a prompt's image tokens do not match its images")
            image_ids = [-1 - layout.serial for layout in layouts]
            content_ids[is_image] = np.repeat(image_ids, image_tokens)
        positions = self._positions(ids, content_ids < 0, layouts)
        return Prompt(job, ids, content_ids, positions, image_tokens)

    def _positions(
        self, ids: Integers, is_image: NDArray[np.bool_], layouts: list[ImageLayout]
    ) -> Any:
        if not family_of(self._model).grid_positions:
            return np.arange(len(ids))[None]
        positions, _ = self._model.model.get_rope_index(
            torch.from_numpy(ids)[None],
            mm_token_type_ids=torch.from_numpy(is_image)[None].int(),
            image_grid_thw=torch.tensor([layout.grid for layout in layouts]),
        )
        return positions[:, 0].numpy()


def _note_branch_points(prompts: list[Prompt]) -> None:
    """For the prompts of one group, in their order."""
    last = prompts[-1]
    if last.image_tokens:  # Other groups share what comes before the last image.
        image_places = np.flatnonzero(last.content_ids < 0)
        last.branch_points.add(int(image_places[-last.image_tokens[-1]]))
    for later, prompt in pairwise(reversed(prompts)):
        shared = common_prefix_length(prompt.content_ids, later.content_ids[:-1])
        prompt.branch_points.add(shared)
        prompt.branch_points.update(point for point in later.branch_points if point < shared)
