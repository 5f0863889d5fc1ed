"""A table for a terminal, Markdown or LaTeX. Names from files stay text in each."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from more_itertools import chunked
from rich import box
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lm_eval_claimtasks.analysis.rendering.latex_text import as_latex
from lm_eval_claimtasks.analysis.rendering.wording import number, span

_MARKDOWN = re.compile(r"([\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_]))")
_LATEX_SCORES_ABREAST = 6
_LATEX_FIT = (
    r"\ifdefined\resizebox\def\fit{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}}"
    r"\else\def\fit{}\fi"
)
_COLUMN_GAP = "   "


@dataclass(frozen=True)
class Measured:
    """A score, its interval, or both."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    best: bool = False

    def __str__(self) -> str:
        if self.value is None:
            return span(self.low, self.high)
        if self.low is None:
            return number(self.value)
        return f"{number(self.value)} ({span(self.low, self.high)})"

    def latex(self) -> str:
        interval = None
        if self.low is not None and self.high is not None:
            interval = f"{100 * self.low:.1f}--{100 * self.high:.1f}"
        if self.value is None:
            return interval or "--"
        value = f"{100 * self.value:.1f}"
        if self.best:
            value = rf"\textbf{{{value}}}"
        return rf"{value} {{\scriptsize ({interval})}}" if interval else value


Cell = str | Measured


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    remarks: Sequence[str] = ()
    subheader: Sequence[str] = ()
    """For each column, what its scores count."""

    @property
    def headings(self) -> list[str]:
        both = zip_longest(self.header, self.subheader)
        return [f"{name} ({below})" if below else name for name, below in both]

    def show(self) -> None:
        """Wrapped to the terminal, or unwrapped when the output goes to a file or a pipe."""
        if not sys.stdout.isatty():
            print(self._plain(), end="\n\n")
            return
        columns = (Column(Text(_printable(name)), overflow="fold") for name in self.headings)
        table = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in self.rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        console = Console()
        console.print(Text(_printable(self.title), style="bold"), table, sep="\n")
        console.print(*(Text(_printable(line)) for line in [*self.remarks, ""]), sep="\n")

    def _plain(self) -> str:
        rows = [[_printable(cell) for cell in row] for row in [self.headings, *self.rows]]
        widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
        header, *body = (_COLUMN_GAP.join(map(set_cell_size, row, widths)) for row in rows)
        rule = "─" * cell_len(header)
        lines = [_printable(self.title), header, rule, *body, *map(_printable, self.remarks)]
        return "\n".join(line.rstrip() for line in lines)

    def markdown(self) -> str:
        rows = [self.headings, ["---"] * len(self.header), *self.rows]
        grid = "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
        return "\n\n".join([f"### {_markdown(self.title)}", grid, *map(_markdown, self.remarks)])

    def latex(self) -> str:
        """It needs booktabs alone, and shrinks to the page if graphicx is loaded too."""
        scores = [n for n, cell in enumerate(self.rows[0]) if isinstance(cell, Measured)]
        others = [n for n, cell in enumerate(self.rows[0]) if not isinstance(cell, Measured)]
        blocks = [
            self._tabular(sorted([*others, *some]), some)
            for some in chunked(scores, _LATEX_SCORES_ABREAST)
        ]
        caption = f"{self.title}. Scores in percent, with 95% intervals; the best run in bold."
        lines = [
            r"\begin{table}",
            r"\centering\small",
            _LATEX_FIT,
            rf"\caption{{{_latex(caption)}}}",
            "\n\\par\\medskip\n".join(blocks),
            r"\end{table}",
        ]
        return "\n".join(lines)

    def _tabular(self, columns: Sequence[int], scores: Sequence[int]) -> str:
        def line(row: Sequence[Cell]) -> str:
            return " & ".join(_latex(row[n]) for n in columns) + r" \\"

        alignment = "".join("r" if n in scores else "l" for n in columns)
        lines = [rf"\fit{{\begin{{tabular}}{{{alignment}}}", r"\toprule", line(self.header)]
        if self.subheader:
            lines.append(line(self.subheader))
        lines += [r"\midrule", *map(line, self.rows), r"\bottomrule", r"\end{tabular}}"]
        return "\n".join(lines)


def _printable(cell: Cell) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(cell))


def _markdown(cell: Cell) -> str:
    return _MARKDOWN.sub(r"\\\1", _printable(cell))


def _latex(cell: Cell) -> str:
    return cell.latex() if isinstance(cell, Measured) else as_latex(_printable(cell))
