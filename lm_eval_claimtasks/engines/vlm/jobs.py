"""What is to be answered, grouped and ordered so that jobs with work in common are adjacent."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from more_itertools import chunked
from PIL import Image

_TEXTS_IN_A_GROUP = 16


@dataclass(frozen=True)
class Source:
    """An image that need not be decoded yet. Equal keys mean equal pixels."""

    key: str
    open: Callable[[], Image.Image] = field(compare=False)


@dataclass(frozen=True)
class Sampling:
    """Named as in `generate`. None leaves a filter out."""

    temperature: float
    top_k: int | None
    top_p: float | None
    min_p: float | None
    typical_p: float | None


@dataclass(frozen=True)
class Rules:
    max_tokens: int
    end_ids: frozenset[int]
    stops: tuple[tuple[str, int], ...]
    """Each stop string, and in how many of the last tokens to look for it."""
    repetition_penalty: float
    sampling: Sampling | None


@dataclass(frozen=True)
class Job:
    index: int
    text: str
    images: tuple[Source, ...]
    add_special_tokens: bool
    rules: Rules
    seed: int
    """Used only in sampling."""
    lead: Hashable
    """Stands for all that comes before the last image: the shots, if there are any."""


def group(jobs: Iterable[Job]) -> list[list[Job]]:
    """Jobs that agree up to the end of their last image, with each image's groups together.

    In text order, a prompt shares most with the one before it.
    """
    in_order = sorted(jobs, key=lambda job: (-len(job.images), job.text))
    groups = defaultdict(list)
    # Shots rank lowest. Images shown together, or with the same text, get neighbouring ranks.
    ranks: dict[Source, int] = {}
    for job in in_order:
        groups[job.lead, job.images[-1:]].append(job)
        for image in job.images:
            ranks.setdefault(image, len(ranks))
    texts = [job for job in in_order if not job.images]
    pictured = [jobs for jobs in groups.values() if jobs[0].images]
    pictured.sort(key=lambda jobs: max(ranks[image] for image in jobs[0].images))
    return [*pictured, *chunked(texts, _TEXTS_IN_A_GROUP)]
