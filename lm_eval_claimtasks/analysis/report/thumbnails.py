"""The evidence images, small enough that a whole benchmark fits in one file."""

import base64
import io
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.files.images import Picture

_LARGEST_SIDE, _SMALLEST_SIDE = 1400, 48
_BYTES_A_PIXEL = 0.07  # What a chart takes in WebP at this quality: a first guess at the size.
_QUALITY = 55


def thumbnails(files: Mapping[str, Path], budget: int) -> dict[str, str]:
    """A data URL for each digest whose file is still what the run saw, in `budget` bytes in all."""
    each = budget * 3 // 4 // max(1, len(files))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        urls = pool.map(lambda digest: _thumbnail(files[digest], digest, each), files)
        return {digest: url for digest, url in zip(files, urls, strict=True) if url}


def _thumbnail(path: Path, digest: str, budget: int) -> str | None:
    try:
        image = Picture(path, digest, (0, 0)).open()
    except ClaimTasksError:
        return None
    guess = (budget / _BYTES_A_PIXEL / (image.width * image.height)) ** 0.5
    side = min(_LARGEST_SIDE, max(image.size) * min(1, guess))
    while side >= min(_SMALLEST_SIDE, *image.size):
        small = image.copy()
        small.thumbnail((side, side), Image.Resampling.HAMMING)
        encoded = io.BytesIO()
        small.save(encoded, "WEBP", quality=_QUALITY, method=0)
        if encoded.tell() <= budget:
            return "data:image/webp;base64," + base64.b64encode(encoded.getvalue()).decode()
        side *= 0.9 * (budget / encoded.tell()) ** 0.5
    return None
