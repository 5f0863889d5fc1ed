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
_VISIBLE = 40  # The smallest change that counts, out of 255 in any one channel.
_CELL = 6  # Pixels.
_SHIFTS = 5  # The side of a window that allows a shift of two pixels each way.
_MOST_CHANGED = 0.4


def changes(
    pictures: Mapping[str, Picture], twins: Collection[tuple[str, str]]
) -> dict[str, list[Box] | None]:
    """Where each two images differ, if both are available. A key is their digests, joined."""

    def compare(digests: tuple[str, str]) -> tuple[str, list[Box] | None]:
        first, second = digests
        return f"{first} {second}", changed_regions(pictures[first].open(), pictures[second].open())

    available = [(a, b) for a, b in sorted(twins) if a in pictures and b in pictures]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return dict(pool.map(compare, available))


def changed_regions(first: Image.Image, second: Image.Image) -> list[Box] | None:
    """None if the two do not align: their sizes differ, or much of their detail does."""
    if first.size != second.size:
        return None
    factor = max(1, round(max(first.size) / _SIDE))
    first, second = first.reduce(factor), second.reduce(factor)
    detail = _cells(ImageChops.difference(first, ImageChops.offset(first, 1)))
    for difference in (ImageChops.difference, _difference_ignoring_shifts):
        changed = _cells(difference(first, second))
        if (changed & detail).sum() <= _MOST_CHANGED * detail.sum():
            return _boxes(changed, *first.size)
    return None


def _difference_ignoring_shifts(first: Image.Image, second: Image.Image) -> Image.Image:
    """For a picture that was scaled or redrawn in editing, which moves every outline a little."""
    return ImageChops.lighter(_new_ink(first, second), _new_ink(second, first))


def _new_ink(before: Image.Image, after: Image.Image) -> Image.Image:
    """How much darker each pixel is than the darkest one that was near it before."""
    darkest_nearby = Image.fromarray(ndimage.minimum_filter(before, (_SHIFTS, _SHIFTS, 1)))
    return ImageChops.subtract(darkest_nearby, after)


def _cells(difference: Image.Image) -> NDArray[np.bool_]:
    """Which cells of a coarse grid hold a pixel that is visibly not black."""
    visible = difference.point(lambda level: 255 if level > _VISIBLE else 0)
    return np.asarray(np.asarray(visible.reduce(_CELL)).any(axis=2))


def _boxes(changed: NDArray[np.bool_], width: int, height: int) -> list[Box]:
    # The margin joins the letters of a word, and keeps the outline off them.
    regions, _ = ndimage.label(ndimage.maximum_filter(changed, 3))
    boxes = []
    for rows, columns in ndimage.find_objects(regions):
        left, across = _start_and_length(columns, width)
        top, down = _start_and_length(rows, height)
        boxes.append((left, top, across, down))
    return boxes


def _start_and_length(cells: slice, pixels: int) -> tuple[float, float]:
    """In percent of a side of this many pixels."""
    start, stop = (100 * min(1, cell * _CELL / pixels) for cell in (cells.start, cells.stop))
    return round(start, 2), round(stop - start, 2)
