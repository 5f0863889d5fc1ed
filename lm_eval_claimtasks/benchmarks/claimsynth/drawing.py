"""Plots and tables as images."""

from itertools import accumulate, groupby

from PIL.Image import Image

from lm_eval_claimtasks.benchmarks.claimsynth.canvas import INK, Canvas, Point, text_width
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import (
    GRID_LEVELS,
    TOP_LEVEL,
    Drawable,
    Plot,
    PrintedTable,
    Series,
)

# In pixels.
LEFT, RIGHT, BOTTOM, TOP = 78, 20, 78, 68
TITLE_SIZE, TEXT_SIZE, TICK_SIZE = 17, 15, 14
CELL_SIZE, ROW_HEIGHT, PADDING = 18, 34, 16
LINE_WIDTH = 2.2

BAND_ALPHA = 0.28
BAR_GROUP_SHARE = 0.78


def draw(picture: Drawable) -> Image:
    return _PlotDrawing(picture).image() if isinstance(picture, Plot) else _draw_table(picture)


def _runs(positions: list[int]) -> list[list[int]]:
    """Sorted positions, split where one is skipped."""
    groups = groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
    return [[position for _, position in group] for _, group in groups]


class _PlotDrawing:
    def __init__(self, plot: Plot) -> None:
        self.plot, self.style = plot, plot.style
        self.width, self.height = plot.style.size
        self.canvas = Canvas(self.width, self.height, plot.style.font)
        self.right, self.top = self.width - RIGHT, self.height - TOP
        self.centre = (LEFT + self.right) / 2
        self.slot = (self.right - LEFT) / len(plot.x_labels)

    def at(self, position: float, level: float) -> Point:
        y = BOTTOM + (self.top - BOTTOM) * level / TOP_LEVEL
        return LEFT + (position + 0.5) * self.slot, y

    def image(self) -> Image:
        self.canvas.box((LEFT, BOTTOM), (self.right, self.top), self.style.panel)
        self.x_axis()
        self.y_axis()
        self.gaps()
        for index, series in enumerate(self.plot.series):
            if self.plot.mark == "bar":
                self.bars(index, series)
            else:
                self.points(index, series)
        self.frame()
        self.legend()
        self.canvas.text((self.centre, self.height - 20), self.plot.title, TITLE_SIZE)
        return self.canvas.image()

    def x_axis(self) -> None:
        plot, canvas = self.plot, self.canvas
        widest = max(text_width(label, self.style.font, TICK_SIZE) for label in plot.x_labels)
        for position, label in enumerate(plot.x_labels):
            x, _ = self.at(position, 0)
            if plot.mark != "bar":
                canvas.line([(x, BOTTOM), (x, self.top)], self.style.grid)
            canvas.line([(x, BOTTOM), (x, BOTTOM - 5)])
            if widest + 8 < self.slot:
                canvas.text((x, BOTTOM - 17), label, TICK_SIZE)
            else:
                canvas.text((x, BOTTOM - 8), label, TICK_SIZE, anchor=1, degrees=90)
        canvas.text((self.centre, 14), plot.x_title, TEXT_SIZE)

    def y_axis(self) -> None:
        for level, label in zip(GRID_LEVELS, self.plot.y_labels, strict=True):
            _, y = self.at(0, level)
            colour = INK if level == self.plot.zero_level else self.style.grid
            self.canvas.line([(LEFT, y), (self.right, y)], colour)
            self.canvas.line([(LEFT - 5, y), (LEFT, y)])
            self.canvas.text((LEFT - 9, y), label.replace("-", "−"), TICK_SIZE, anchor=1)
        self.canvas.text((17, (BOTTOM + self.top) / 2), self.plot.y_title, TEXT_SIZE, degrees=90)

    def gaps(self) -> None:
        """Say where the record has no data, or a missing bar could be read as zero."""
        shown = self.plot.series[0].heights
        for run in _runs([x for x in range(len(self.plot.x_labels)) if x not in shown]):
            self.canvas.box(self.at(run[0] - 0.5, 0), self.at(run[-1] + 0.5, TOP_LEVEL), "#dddddd")
            self.canvas.text(self.at((run[0] + run[-1]) / 2, TOP_LEVEL / 2), "No data", TEXT_SIZE)

    def bars(self, index: int, series: Series) -> None:
        width = BAR_GROUP_SHARE / len(self.plot.series)
        for position, level in series.heights.items():
            left = position - BAR_GROUP_SHARE / 2 + index * width
            foot, head = self.at(left, self.plot.zero_level), self.at(left + width, level)
            self.canvas.box(foot, head, self.style.colours[index])
            if level == self.plot.zero_level:
                self.canvas.line([foot, head], self.style.colours[index], 3)

    def points(self, index: int, series: Series) -> None:
        colour, heights = self.style.colours[index], series.heights
        for run in _runs(sorted(heights)):
            if spreads := series.spreads:
                upper = [self.at(x, heights[x] + spreads[x]) for x in run]
                lower = [self.at(x, heights[x] - spreads[x]) for x in reversed(run)]
                self.canvas.area(upper + lower, colour, BAND_ALPHA)
                # Where the band is steep, its edge alone does not show a period's bounds.
                for x, y in upper + lower:
                    self.canvas.line([(x - 4, y), (x + 4, y)], colour, LINE_WIDTH)
                for top, bottom in zip(upper, reversed(lower), strict=True):
                    self.canvas.line([top, bottom], colour)
            if self.plot.mark == "line":
                self.canvas.line([self.at(x, heights[x]) for x in run], colour, LINE_WIDTH)
        for position, level in heights.items():
            self.marker(self.at(position, level), index)

    def marker(self, at: Point, index: int) -> None:
        # Each series' markers are smaller than those beneath, so that none hides another.
        size = (13 if self.plot.mark == "dot" else 9) + 2.5 * (len(self.plot.series) - 1 - index)
        self.canvas.marker(at, self.style.markers[index], size, self.style.colours[index])

    def frame(self) -> None:
        corners = [(LEFT, self.top), (LEFT, BOTTOM), (self.right, BOTTOM)]
        if self.style.boxed:
            corners += [(self.right, self.top), (LEFT, self.top)]
        self.canvas.line(corners, width=1.2)

    def legend(self) -> None:
        """One row above the panel, where it can hide no data."""
        names = [series.name for series in self.plot.series]
        banded = bool(self.plot.series[0].spreads)
        if banded:
            names = ["Central estimate", "Uncertainty range"]
        elif len(names) == 1:
            return
        widths = [text_width(name, self.style.font, TICK_SIZE) + 58 for name in names]
        starts = accumulate(widths, initial=self.centre - sum(widths) / 2 + 12)
        y = self.top + 19
        for index, (name, x) in enumerate(zip(names, starts, strict=False)):
            swatch = (x, y - 7), (x + 28, y + 7)
            if banded and index:
                self.canvas.box(*swatch, self.style.colours[0], BAND_ALPHA)
            elif self.plot.mark == "bar":
                self.canvas.box(*swatch, self.style.colours[index])
            else:
                self.canvas.line([(x, y), (x + 28, y)], self.style.colours[index], LINE_WIDTH)
                self.marker((x + 14, y), index)
            self.canvas.text((x + 34, y), name, TICK_SIZE, anchor=0)


def _draw_table(table: PrintedTable) -> Image:
    style, rows = table.style, table.rows
    widths = [
        round(max(text_width(cell, style.font, CELL_SIZE) for cell in column)) + 2 * PADDING
        for column in zip(*rows, strict=True)
    ]
    edges = list(accumulate(widths, initial=PADDING))
    top = PADDING + ROW_HEIGHT * len(rows)
    canvas = Canvas(edges[-1] + PADDING, top + PADDING, style.font)
    for number, (name, *cells) in enumerate(rows):
        upper = top - number * ROW_HEIGHT
        if number % 2 == 0:
            canvas.box((PADDING, upper - ROW_HEIGHT), (edges[-1], upper), style.panel)
        y = upper - ROW_HEIGHT / 2
        canvas.text((2 * PADDING, y), name, CELL_SIZE, anchor=0)
        for cell, left, width in zip(cells, edges[1:], widths[1:], strict=False):
            canvas.text((left + width / 2, y), cell, CELL_SIZE)
    for y, weight in ((top, 2), (top - ROW_HEIGHT, 1), (PADDING, 2)):
        canvas.line([(PADDING, y), (edges[-1], y)], width=weight)
    for x in edges if style.boxed else ():
        canvas.line([(x, PADDING), (x, top)])
    return canvas.image()
