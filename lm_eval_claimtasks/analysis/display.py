"""Results as tables for a terminal, Markdown or CSV. Names from files stay text in each."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column
from rich.table import Table as RichTable
from rich.text import Text

from lm_eval_claimtasks.files.sheets import to_csv

if TYPE_CHECKING:
    from lm_eval_claimtasks.analysis.audit import Audit
    from lm_eval_claimtasks.analysis.compare import Comparison
    from lm_eval_claimtasks.analysis.leaderboard import Board, Standing
    from lm_eval_claimtasks.analysis.predictions import Scored

_MARKDOWN = re.compile(r"([\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_]))")
_UNWRAPPED_WIDTH = 400


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    remarks: Sequence[str] = ()

    def show(self) -> None:
        columns = (Column(Text(_printable(name)), overflow="fold") for name in self.header)
        table = RichTable(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for row in self.rows:
            table.add_row(*(Text(_printable(cell)) for cell in row))
        console = Console(width=None if sys.stdout.isatty() else _UNWRAPPED_WIDTH)
        console.print(Text(_printable(self.title), style="bold"), table, sep="\n")
        console.print(*(Text(_printable(line)) for line in [*self.remarks, ""]), sep="\n")

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        grid = "\n".join(f"| {' | '.join(map(_escaped, row))} |" for row in rows)
        return "\n\n".join([f"### {_escaped(self.title)}", grid, *map(_escaped, self.remarks)])


def number(value: float | None, form: str = ".4f") -> str:
    return "N/A" if value is None else format(value, form)


def span(low: float | None, high: float | None, form: str = ".4f") -> str:
    return "N/A" if low is None else f"{number(low, form)} to {number(high, form)}"


def scores_table(task: str, scored: "Scored") -> Table:
    rows = [[name, number(e.value), number(e.stderr)] for name, e in scored.estimates.items()]
    title = f"{task} ({'; '.join(scored.notes) or f'{scored.claims:,} claims'})"
    return Table(title, ["Metric", "Value", "Stderr"], rows, scored.remarks)


def comparison_table(comparison: "Comparison") -> Table:
    runs = comparison.first, comparison.second
    rows = []
    for metric, gap in comparison.differences.items():
        values = [None if gap.difference is None else r.tally.statistic(metric).value for r in runs]
        change = number(gap.difference, "+.4f"), span(gap.low, gap.high, "+.4f")
        rows.append([metric, *map(number, values), *change, number(gap.p)])
    about = "; ".join(comparison.remarks) or f"{len(runs[0].records):,} claims"
    header = ["Metric", "First", "Second", "Difference", "95% interval", "p"]
    return Table(f"{comparison.title} ({about})", header, rows, [comparison.verdict])


def board_table(board: "Board") -> Table:
    """Rows are numbered, since runs with equal scores share a rank."""
    rows_of = {run.name: row for row, run in enumerate(board.runs, 1)}
    own = [run.name for run in board.runs if not run.published]
    tested = own if len(own) < len(board.runs) else []
    header = ["Row", "Rank", "Run", board.metric, "95% interval", "Not apart from rows"]
    header += [*(f"p vs row {rows_of[name]}" for name in tested), "Notes"]
    rows = [
        [
            str(rows_of[run.name]),
            number(run.rank, "d") + ("" if board.official else " (unofficial)"),
            run.name,
            number(run.value),
            span(run.low, run.high),
            _ranges([rows_of[name] for name in run.not_apart_from]),
            *("" if name == run.name else number(run.p.get(name)) for name in tested),
            _notes(run),
        ]
        for run in board.runs
    ]
    standing = "official" if board.official else "not official"
    remark = "Not apart: p is 0.05 or more in a paired test, uncorrected for the number of tests."
    return Table(f"{board.task} ({board.claims:,} claims, {standing})", header, rows, [remark])


def boards_csv(boards: Sequence["Board"]) -> str:
    header = ["task", "metric", "claims", "official", "rank", "run", "value", "low", "high"]
    rows = [
        [
            *(b.task, b.metric, b.claims, b.official, r.rank, r.name, r.value, r.low, r.high),
            *("; ".join(r.not_apart_from), _notes(r)),
        ]
        for b in boards
        for r in b.runs
    ]
    return to_csv([[*header, "not_apart_from", "notes"], *rows])


def audit_table(audits: Mapping[str, "Audit"]) -> Table:
    header = ["Benchmark", "Trained on", "Tested on", "Blind acc", "Stderr", "Macro-F1", "Majority"]
    rows = [
        [f"{name} ({a.data})", f"{a.trained_on:,}", f"{a.tested_on:,}"]
        + [number(v) for v in (a.blind_acc, a.blind_acc_stderr, a.blind_macro_f1, a.majority_acc)]
        for name, a in audits.items()
    ]
    cues = [
        f"Strongest cues for {label} in {name}: {', '.join(map(repr, words)) or 'none'}"
        for name, audit in audits.items()
        for label, words in audit.cues.items()
    ]
    return Table("A classifier that reads the claim and never the chart", header, rows, ["", *cues])


def _notes(run: "Standing") -> str:
    return "; ".join([*run.notes, *(["published"] if run.published else [])])


def _ranges(numbers: Sequence[int]) -> str:
    stretches = ([n for _, n in g] for _, g in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 2 else ", ".join(map(str, s)) for s in stretches)


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _escaped(text: str) -> str:
    return _MARKDOWN.sub(r"\\\1", _printable(text))
