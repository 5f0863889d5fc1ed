"""Requests, grouped and ordered so that those with work in common are adjacent."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from lm_eval_claimtasks.harness.cached.replies import Rules
from lm_eval_claimtasks.harness.cached.support import CannotShare
from lm_eval_claimtasks.harness.lengths import processor_text
from lm_eval_claimtasks.harness.visuals import Visuals


@dataclass(frozen=True)
class Source:
    """An image that need not be decoded yet. Equal keys mean equal pixels."""

    key: str
    open: Callable[[], Image.Image] = field(compare=False)


@dataclass(frozen=True)
class Job:
    index: int
    text: str
    images: tuple[Source, ...]
    rules: Rules
    lead: Hashable
    """Stands for all that comes before the last image: the shots, if there are any."""


class JobReader:
    """Reads one list of requests, digesting each image and each set of options once."""

    def __init__(self, lm: Any) -> None:
        self._lm = lm
        self._rules: dict[str, Rules] = {}
        # Holding the image keeps its id from being used again.
        self._digested: dict[int, tuple[Image.Image, Source]] = {}

    def read(self, index: int, request: Any) -> Job:
        context, gen_kwargs, extras = request.args
        if (options := repr(gen_kwargs)) not in self._rules:
            self._rules[options] = Rules.read(self._lm, gen_kwargs)
        images = tuple(self._sources(extras)[: self._lm.max_images])
        text = processor_text(self._lm, context)
        token = self._lm.processor.image_token
        if not images or text.count(token) != len(images):
            raise CannotShare(f"a prompt does not hold one {token} for each image")
        lead = hash(text.rpartition(token)[0]), images[:-1]
        return Job(index, text, images, self._rules[options], lead)

    def _sources(self, extras: Any) -> list[Source]:
        if isinstance(extras, Visuals):
            return [Source(picture.key, picture.open) for picture in extras.pictures]
        return [self._source(image) for image in extras["visual"]]

    def _source(self, image: Image.Image) -> Source:
        if not isinstance(image, Image.Image):
            raise CannotShare(f"an image is given as {type(image).__name__}")
        if id(image) not in self._digested:
            digest = hashlib.sha256(image.tobytes())
            form = image.mode, image.size, image.getpalette(), image.info.get("transparency")
            digest.update(repr(form).encode())
            self._digested[id(image)] = image, Source(digest.hexdigest(), lambda: image)
        return self._digested[id(image)][1]


def group(jobs: Sequence[Job]) -> list[list[Job]]:
    """Jobs that agree up to the end of their last image, with each image's groups together."""
    groups = defaultdict(list)
    for job in jobs:
        groups[job.lead, job.images[-1]].append(job)
    # Shots rank lowest. Images shown together, or with the same text, get neighbouring ranks.
    ranks: dict[Source, int] = {}
    for job in sorted(jobs, key=lambda job: (-len(job.images), job.text)):
        for image in job.images:
            ranks.setdefault(image, len(ranks))
    ordered = sorted(groups.values(), key=lambda jobs: max(map(ranks.__getitem__, jobs[0].images)))
    return [sorted(jobs, key=lambda job: job.text) for jobs in ordered]
