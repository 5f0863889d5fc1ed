"""The evidence images as part of the page: as large and as sharp as its size allows."""

import base64
import io
import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypedDict

from more_itertools import chunked
from PIL import Image

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import write_atomically
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.locations import cache_folder

# The longest side and the WebP quality. Quality goes first, since small print survives that best.
# Below the last step a chart cannot be read, so the page grows instead.
_STEPS = (
    (8192, 80),
    (2400, 30),
    (1800, 20),
    (1400, 20),
    (1150, 20),
    (950, 20),
    (800, 10),
    (640, 10),
)
_AT_ONCE = 32
_OTHER_FIELDS_BYTES = 120


class Thumbnail(TypedDict):
    src: str
    width: int
    height: int
    fullWidth: int


def unchanged(places: Mapping[str, Iterable[Path]]) -> dict[str, Picture]:
    """By digest, the images that are still at one of their paths with the same content."""

    def find(digest: str) -> Picture | None:
        for path in places[digest]:
            with suppress(ClaimTasksError):
                if (picture := Picture.check(path)).digest == digest:
                    return picture
        return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return {picture.digest: picture for picture in pool.map(find, places) if picture}


def thumbnails(pictures: Iterable[Picture], budget: int) -> dict[str, Thumbnail]:
    """By digest. Moves down `_STEPS` whenever the images would not all fit in `budget` bytes."""
    # In order of digest, those that are done are a fair sample of the rest.
    queue = sorted(pictures, key=lambda picture: picture.digest)
    done: dict[str, Thumbnail] = {}
    step = 0
    sizes_at_step: list[int] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for batch in chunked(queue, _AT_ONCE):
            left = len(queue) - len(done) - len(batch)
            while True:
                made = list(pool.map(partial(_thumbnail, *_STEPS[step]), batch))
                sizes = [len(each["src"]) + _OTHER_FIELDS_BYTES for each in made]
                sizes_at_step += sizes
                expected = sum(sizes) + left * fmean(sizes_at_step)
                if expected <= budget or step == len(_STEPS) - 1:
                    break
                step, sizes_at_step = step + 1, []
            budget -= sum(sizes)
            done |= {picture.digest: each for picture, each in zip(batch, made, strict=True)}
    return done


def _thumbnail(side: int, quality: int, picture: Picture) -> Thumbnail:
    scale = min(1, side / max(picture.size))
    width, height = (max(1, round(length * scale)) for length in picture.size)
    # Encoding is most of a report's time, and the next report is mostly on the same images.
    kept = cache_folder() / "thumbnails" / f"{picture.digest}-{width}-{quality}.webp"
    if kept.exists():
        content = kept.read_bytes()
    else:
        encoded = io.BytesIO()
        image = picture.open().resize((width, height), Image.Resampling.HAMMING)
        image.save(encoded, "WEBP", quality=quality, method=2)
        content = encoded.getvalue()
        with suppress(OSError, ClaimTasksError):
            write_atomically(kept, content)
    src = "data:image/webp;base64," + base64.b64encode(content).decode()
    return Thumbnail(src=src, width=width, height=height, fullWidth=picture.size[0])
