"""A table for a terminal, Markdown or LaTeX. Names from files stay text in each."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

from more_itertools import chunked
from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lm_eval_claimtasks.analysis.rendering.wording import number, span

_MARKDOWN = re.compile(r"([\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_]))")
_MATH = dict(
    zip(
        "≥≤≈∞αβγδΔμσ",
        [
            "geq",
            "leq",
            "approx",
            "infty",
            "alpha",
            "beta",
            "gamma",
            "delta",
            "Delta",
            "mu",
            "sigma",
        ],
        strict=True,
    )
)
_LATEX = str.maketrans(
    {
        **{letter: rf"\{letter}" for letter in "&%$#_{}"},
        # After the end of a row, a bare one of these would be read as its argument.
        **{letter: f"{{{letter}}}" for letter in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{sign: rf"$\{name}$" for sign, name in _MATH.items()},
        "−": "$-$",
        "`": r"\textasciigrave{}",
    }
)
_LATEX_SCORES_ABREAST = 6
_LATEX_FIT = (
    r"\ifdefined\resizebox\def\fit{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}}"
    r"\else\def\fit{}\fi"
)
_UNWRAPPED_WIDTH = 1000


@dataclass(frozen=True)
class Measured:
    """A score, its interval, or both."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    best: bool = False

    def __str__(self) -> str:
        interval = span(self.low, self.high)
        if self.low is None or self.value is None:
            return interval if self.value is None else number(self.value)
        return f"{number(self.value)} ({interval})"

    def latex(self) -> str:
        value, low, high = (f"{100 * (n or 0):.1f}" for n in (self.value, self.low, self.high))
        if self.value is None:
            return "--" if self.low is None else f"{low}--{high}"
        value = rf"\textbf{{{value}}}" if self.best else value
        return value if self.low is None else rf"{value} {{\scriptsize ({low}--{high})}}"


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
    def _headings(self) -> list[str]:
        both = zip_longest(self.header, self.subheader)
        return [f"{name} ({below})" if below else name for name, below in both]

    def show(self) -> None:
        columns = (Column(Text(_printable(name)), overflow="fold") for name in self._headings)
        table = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in self.rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
        console.print(Text(_printable(self.title), style="bold"), table, sep="\n")
        console.print(*(Text(_printable(line)) for line in [*self.remarks, ""]), sep="\n")

    def markdown(self) -> str:
        rows = [self._headings, ["---"] * len(self.header), *self.rows]
        grid = "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
        return "\n\n".join([f"### {_markdown(self.title)}", grid, *map(_markdown, self.remarks)])

    def latex(self) -> str:
        """It needs booktabs alone, and shrinks to the page if graphicx is loaded too."""
        columns = range(len(self.header))
        scores = [n for n in columns if isinstance(self.rows[0][n], Measured)]
        caption = f"{self.title}. Scores in percent, with 95% intervals; the best in bold."
        blocks = [
            self._tabular([n for n in columns if n in some or n not in scores], scores)
            for some in chunked(scores, _LATEX_SCORES_ABREAST)
        ]
        start = [
            r"\begin{table}",
            r"\centering\small",
            _LATEX_FIT,
            rf"\caption{{{_latex(caption)}}}",
        ]
        return "\n".join([*start, "\n\\par\\medskip\n".join(blocks), r"\end{table}"])

    def _tabular(self, columns: Sequence[int], scores: Sequence[int]) -> str:
        def lines(*rows: Sequence[Cell]) -> list[str]:
            return [" & ".join(_latex(row[n]) for n in columns) + r" \\" for row in rows if row]

        start = rf"\begin{{tabular}}{{{''.join('r' if n in scores else 'l' for n in columns)}}}"
        top = [r"\fit{" + start, r"\toprule", *lines(self.header, self.subheader), r"\midrule"]
        return "\n".join([*top, *lines(*self.rows), r"\bottomrule", r"\end{tabular}}"])


def _printable(cell: Cell) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in str(cell))


def _markdown(cell: Cell) -> str:
    return _MARKDOWN.sub(r"\\\1", _printable(cell))


def _latex(cell: Cell) -> str:
    if isinstance(cell, Measured):
        return cell.latex()
    # pdfLaTeX stops at full-width punctuation and loose accents, which published names have.
    plain = unicodedata.normalize("NFKC", _printable(cell))
    escaped = "".join(c for c in plain if not unicodedata.combining(c)).translate(_LATEX)
    return re.sub("-(?=-)", "-{}", escaped)
