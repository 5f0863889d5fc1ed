"""Where two versions of one picture differ."""

import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops
from scipy import ndimage

from lm_eval_claimtasks.files.images import Picture

Box = tuple[float, float, float, float]
"""Left, top, width and height, in percent of the picture's."""

_SIDE = 800  # Comparing at about this size averages out the noise of saving a picture again.
_VISIBLE = 40  # Levels of 255, in any one colour.
_CELL = 6
_SHIFTS = 5  # Two pixels each way.
_MOST_CHANGED = 0.4


def changes(
    pictures: Mapping[str, Picture], twins: Collection[tuple[str, str]]
) -> dict[str, list[Box] | None]:
    """By their two digests, where each two images differ, if both are among the pictures."""
    present = sorted(digests for digests in twins if pictures.keys() >= set(digests))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda two: changed_regions(*(pictures[d].open() for d in two)), present)
        return dict(zip(map(" ".join, present), found, strict=True))


def changed_regions(first: Image.Image, second: Image.Image) -> list[Box] | None:
    """None if the two do not align: their sizes differ, or much of their detail does."""
    if first.size != second.size:
        return None
    factor = max(1, round(max(first.size) / _SIDE))
    first, second = first.reduce(factor), second.reduce(factor)
    detail = _cells(ImageChops.difference(first, ImageChops.offset(first, 1)))
    for difference in (ImageChops.difference, _difference_but_for_shifts):
        changed = _cells(difference(first, second))
        if (changed & detail).sum() <= _MOST_CHANGED * detail.sum():
            return _boxes(changed, *first.size)
    return None


def _difference_but_for_shifts(first: Image.Image, second: Image.Image) -> Image.Image:
    """For a picture that was scaled or redrawn in editing, which moves every outline a little."""
    darker = (
        ImageChops.subtract(Image.fromarray(ndimage.minimum_filter(a, (_SHIFTS, _SHIFTS, 1))), b)
        for a, b in ((first, second), (second, first))
    )
    return ImageChops.lighter(*darker)


def _cells(difference: Image.Image) -> NDArray[np.bool_]:
    """Which cells of a coarse grid hold a pixel that is visibly not black."""
    visible = difference.point(lambda level: 255 * (level > _VISIBLE))
    return np.asarray(np.asarray(visible.reduce(_CELL)).any(axis=2))


def _boxes(changed: NDArray[np.bool_], width: int, height: int) -> list[Box]:
    # The margin joins the letters of a word, and keeps the outline off them.
    regions, _ = ndimage.label(ndimage.maximum_filter(changed, 3))
    spans = ((_share(x, width), _share(y, height)) for y, x in ndimage.find_objects(regions))
    return [(left, top, across, down) for (left, across), (top, down) in spans]


def _share(cells: slice, pixels: int) -> tuple[float, float]:
    start, stop = (100 * min(1, cell * _CELL / pixels) for cell in (cells.start, cells.stop))
    return round(start, 2), round(stop - start, 2)
