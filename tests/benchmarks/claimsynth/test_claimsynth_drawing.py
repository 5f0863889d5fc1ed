"""The pictures are read as a person would read them: by tick labels, legend and colour."""

import numpy as np
import pytest
from claimsynth_checker import ChartTable
from claimsynth_undrawn import undrawn

from lm_eval_claimtasks.benchmarks.claimsynth.canvas import Canvas, text_width
from lm_eval_claimtasks.benchmarks.claimsynth.drawing import draw


class Seen:
    def __init__(self, picture):
        self.texts = []
        write = Canvas.text

        def record(canvas, at, text, size, anchor=0.5, degrees=0):
            width, along = text_width(text, picture.style.font, size), 1 if degrees else 0
            start = at[along] - anchor * width
            assert 0 <= start < start + width <= canvas._size[along], f"{text} is cut off"
            self.texts.append((text, at))
            write(canvas, at, text, size, anchor, degrees)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Canvas, "text", record)
            self.pixels = np.asarray(draw(picture))[::-1].astype(int)
        self.where = dict(self.texts)

    def y(self, plot, value):
        ticks = [self.where[label.replace("-", "−")][1] for label in plot.y_labels]
        return float(np.interp(float(value), [float(label) for label in plot.y_labels], ticks))

    def colour(self, plot, name):
        if len(plot.series) == 1:
            return np.array(list(bytes.fromhex(plot.style.colours[0][1:])))
        x, y = self.where[name]
        return self.pixels[int(y), int(x) - 20]

    def shows(self, plot, name, label, value):
        x, y = int(self.where[label][0]), self.y(plot, value)
        slot = self.where[plot.x_labels[1]][0] - self.where[plot.x_labels[0]][0]
        reach = int(slot / 2) if plot.mark == "bar" else 9
        strip = self.pixels[: int(self.y(plot, plot.y_labels[-1])), x - reach : x + reach]
        rows = np.flatnonzero((abs(strip - self.colour(plot, name)).sum(2) < 12).any(1))
        if plot.mark == "bar":
            return abs(rows[-1 if value > 0 else 0] - y) <= 2.5
        if len(plot.series) == 1:
            return abs(self.pixels[int(y), x] - self.colour(plot, name)).sum() < 12
        return abs(rows - y).min() <= 6


def test_charts_show_the_numbers_of_their_tables():
    data, designs = undrawn(0), set()
    for chart_id, text in list(data.tables().items())[:90]:
        plot, table = data.plot(chart_id), ChartTable(text)
        seen = Seen(plot)
        designs.add((plot.mark, len(plot.series), len(table.columns)))
        for name in (series.name for series in plot.series):
            assert name in seen.where or name in plot.title
            for label, value in table.columns[name].items():
                assert seen.shows(plot, name, label, value), (chart_id, name, label)
        assert ("No data" in seen.where) == (len(table.columns[name]) < len(plot.x_labels))
        for bound in ("Lower bound", "Upper bound"):
            for label, value in table.columns.get(bound, {}).items():
                assert seen.shows(plot, name, label, value), (chart_id, bound, label)
    assert len(designs) == 6


def test_figures_and_tables_show_their_scores():
    data = undrawn(0)
    for row in data.release("dev", 1)[::6]:
        picture = data.data(row["evi_path"])
        seen = Seen(picture)
        for data_set, column in data.scores(row["evi_path"]).items():
            for method, score in column.items():
                if row["evi_type"] == "figure":
                    assert seen.shows(picture, method, data_set, score), row
                else:
                    crossing = seen.where[data_set][0], seen.where[method][1]
                    assert (f"{float(score):.1f}", crossing) in seen.texts, row
