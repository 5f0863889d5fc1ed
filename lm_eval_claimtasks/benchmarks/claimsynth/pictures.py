"""What a picture shows and how it looks, as plain data that needs no matplotlib."""

from dataclasses import dataclass
from typing import Literal

from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws

# Every value axis runs from level 0 to this one, with a labelled grid line at each `GRID_STEP`.
TOP_LEVEL = 100
GRID_STEP = 10
GRID_LEVELS = range(0, TOP_LEVEL + 1, GRID_STEP)

Mark = Literal["line", "bar", "dot"]

# Each palette's colours differ in lightness as well as in hue.
PALETTES = (
    ("#0b5394", "#e69138", "#7fc8a9", "#b4235a"),
    ("#b2182b", "#5aa9dd", "#2d2d2d", "#e0b020"),
    ("#1b7837", "#c28fd6", "#e3701a", "#23306e"),
    ("#5e3c99", "#f0a830", "#1f9e9e", "#d94f70"),
)
PANELS = (("#ffffff", "#d4d4d4"), ("#e3e4ee", "#ffffff"), ("#fbf6ea", "#d8cfb8"))
FONTS = ("DejaVuSans", "DejaVuSerif", "STIXGeneral")
MARKERS = ("o", "s", "^", "D")
SIZES = ((760, 480), (800, 460), (720, 520))


@dataclass(frozen=True)
class Style:
    size: tuple[int, int]
    font: str
    panel: str
    grid: str
    colours: tuple[str, ...]
    markers: tuple[str, ...]
    boxed: bool


@dataclass(frozen=True)
class Series:
    """Heights in levels, by position on the x axis. A position with no data has no entry."""

    name: str
    heights: dict[int, float]
    spreads: dict[int, int] | None = None


@dataclass(frozen=True)
class Plot:
    style: Style
    mark: Mark
    title: str
    x_title: str
    x_labels: tuple[str, ...]
    y_title: str
    y_labels: tuple[str, ...]
    series: tuple[Series, ...]
    zero_level: int = 0


@dataclass(frozen=True)
class PrintedTable:
    style: Style
    rows: list[list[str]]


Drawable = Plot | PrintedTable

# A file's path below the data folder, and its text or the picture to draw.
GeneratedFile = tuple[str, str | Drawable]


def random_style(draws: Draws) -> Style:
    panel, grid = draws.pick(PANELS)
    return Style(
        size=draws.pick(SIZES),
        font=draws.pick(FONTS),
        panel=panel,
        grid=grid,
        colours=tuple(draws.shuffled(draws.pick(PALETTES))),
        markers=tuple(draws.shuffled(MARKERS)),
        boxed=draws.pick((True, False)),
    )
