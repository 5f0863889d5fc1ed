"""What is to be answered, grouped and ordered so that jobs with work in common are adjacent."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from more_itertools import chunked
from PIL import Image

_TEXTS_IN_A_GROUP = 16


class CannotShare(Exception):
    """The engine cannot take a model or a job. The message completes "... because"."""


@dataclass(frozen=True)
class ImageSource:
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
class GenerationRules:
    max_tokens: int
    end_ids: frozenset[int] = frozenset()
    stops: tuple[tuple[str, int], ...] = ()
    """Each stop string, and in how many of the last tokens to look for it."""
    repetition_penalty: float = 1.0
    sampling: Sampling | None = None
    """None for greedy decoding."""


@dataclass(frozen=True)
class Job:
    index: int
    text: str
    images: tuple[ImageSource, ...]
    add_special_tokens: bool
    rules: GenerationRules
    seed: int
    """Used only in sampling."""
    prefix_key: Hashable
    """Equal for jobs that agree up to their last image, as those with the same shots do."""
    logprobs: bool = False


def group(jobs: Iterable[Job]) -> list[list[Job]]:
    """Group the jobs that agree up to the end of their last image.

    Groups that show the same image are adjacent. A group is sorted by text, so that each prompt
    has its longest common prefix with the one before it.
    """
    in_order = sorted(jobs, key=lambda job: (-len(job.images), job.text))
    text_jobs = []
    by_last_image = defaultdict(list)
    # Images are ranked by first use: the shots' come first, and a pair's two are neighbours.
    ranks: dict[ImageSource, int] = {}
    for job in in_order:
        if job.images:
            by_last_image[job.prefix_key, job.images[-1]].append(job)
        else:
            text_jobs.append(job)
        for image in job.images:
            ranks.setdefault(image, len(ranks))

    def highest_rank(alike: list[Job]) -> int:
        return max(ranks[image] for image in alike[0].images)

    image_groups = sorted(by_last_image.values(), key=highest_rank)
    return [*image_groups, *chunked(text_jobs, _TEXTS_IN_A_GROUP)]
