"""Shapes and text on matplotlib's Agg renderer, in pixels from the bottom left corner.

Figures and axes would take several times as long, and would read the user's rcParams.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from pathlib import Path as FilePath

import matplotlib
import numpy as np
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D
from PIL import Image

Point = tuple[float, float]

INK = "#1a1a1a"
# At this resolution a line width in points is one in pixels.
DPI = 72
# As a share of the font size.
HALF_DIGIT_HEIGHT = 0.36
# For fonts that look smaller than the others at the same size.
FONT_SCALES = {"STIXGeneral": 1.18}


@cache
def _font(name: str) -> FontProperties:
    file = FilePath(matplotlib.get_data_path(), "fonts", "ttf", f"{name}.ttf")
    return FontProperties(fname=file, size=text_to_path.FONT_SCALE)


@cache
def _glyph(character: str, font: str) -> tuple[Path, float]:
    """A character's outline and advance, at a font size of 1."""
    scale = FONT_SCALES.get(font, 1) / text_to_path.FONT_SCALE
    vertices, codes = text_to_path.get_text_path(_font(font), character)
    outline = Path(np.reshape(vertices, (-1, 2)) * scale, codes or None)
    # Measured between bars, because a glyph's own width leaves out the space around it.
    with_it, without_it = (
        text_to_path.get_text_width_height_descent(f"|{text}|", _font(font), ismath=False)[0]
        for text in (character, "")
    )
    return outline, (with_it - without_it) * scale


@lru_cache(maxsize=2048)
def _outline(text: str, font: str) -> tuple[Path, float]:
    parts, width = [], 0.0
    for character in text:
        glyph, advance = _glyph(character, font)
        if not character.isspace():
            parts.append(Path(np.add(glyph.vertices, (width, -HALF_DIGIT_HEIGHT)), glyph.codes))
        width += advance
    return Path.make_compound_path(*parts), width


def text_width(text: str, font: str, size: float) -> float:
    return _outline(text, font)[1] * size


@cache
def _marker(shape: str) -> Path:
    style = MarkerStyle(shape, fillstyle="full")
    return style.get_path().transformed(style.get_transform())


class Canvas:
    def __init__(self, width: int, height: int, font: str) -> None:
        self._font = font
        self._size = width, height
        self._agg = RendererAgg(width, height, DPI)  # type: ignore[no-untyped-call]
        self._renderer: RendererBase = self._agg
        self._pen = self._renderer.new_gc()
        self._pen.set_snap(False)
        self._pen.set_joinstyle("round")
        self._identity = Affine2D()
        self.box((0, 0), self._size, "white")

    def _fill(self, path: Path, place: Affine2D, colour: str, alpha: float = 1) -> None:
        self._pen.set_linewidth(0)
        self._renderer.draw_path(self._pen, path, place, to_rgba(colour, alpha))

    def line(self, points: Sequence[Point], colour: str = INK, width: float = 1) -> None:
        self._pen.set_linewidth(width)
        self._pen.set_foreground(colour)
        self._renderer.draw_path(self._pen, Path(points), self._identity)

    def area(self, points: Sequence[Point], colour: str, alpha: float = 1) -> None:
        self._fill(Path(points), self._identity, colour, alpha)

    def box(self, corner: Point, opposite: Point, colour: str, alpha: float = 1) -> None:
        (left, bottom), (right, top) = corner, opposite
        self.area([corner, (right, bottom), opposite, (left, top)], colour, alpha)

    def marker(self, at: Point, shape: str, size: float, colour: str) -> None:
        self._fill(_marker(shape), Affine2D.from_values(size, 0, 0, size, *at), colour)

    def text(
        self, at: Point, text: str, size: float, anchor: float = 0.5, degrees: float = 0
    ) -> None:
        """`anchor` is the share of the text's width that lies before `at`."""
        path, width = _outline(text, self._font)
        place = Affine2D.from_values(size, 0, 0, size, -anchor * width * size, 0)
        self._fill(path, place.rotate_deg(degrees).translate(*at), INK)

    def image(self) -> Image.Image:
        pixels = self._agg.buffer_rgba()  # type: ignore[no-untyped-call]
        return Image.frombytes("RGB", self._size, pixels, "raw", "RGBX")
