"""Leaderboards laid out: one ranking a board, by facet, or as one table of models by tasks."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import NamedTuple

from lm_eval_claimtasks.analysis.leaderboard import Board, Score, Standing
from lm_eval_claimtasks.analysis.reading.runs import PUBLISHED, SUBMISSION
from lm_eval_claimtasks.analysis.rendering.text_table import Cell, Measured, Table
from lm_eval_claimtasks.analysis.rendering.wording import number
from lm_eval_claimtasks.files.sheets import to_csv

_NOT_APART = "Not apart: p is 0.05 or more in a paired test, uncorrected for the number of tests."
_INTERVALS = "Each score has its 95% interval."


class _Column(NamedTuple):
    name: str
    cells: Sequence[Cell]
    below: str = ""


def board_table(board: Board, for_paper: bool = False) -> Table:
    """A paper's table has no room for the tests, and says the notes of all runs once."""
    runs, scores = board.runs, board.runs[0].scores
    shared = _shared_notes(board) if for_paper else []
    ranks = [number(run.rank, "d") for run in runs]
    columns = [
        _Column("Rank", [r if board.official or for_paper else f"{r} (unofficial)" for r in ranks]),
        _Column("Run", [run.name for run in runs]),
    ]
    if scores[1:]:
        columns += [
            _score_column(_slice_name(score, scores), [run.scores[n] for run in runs], scores)
            for n, score in enumerate(scores)
        ]
    else:
        columns += [
            _Column(board.metric, [Measured(run.value, best=run.scores[0].best) for run in runs]),
            _Column("95% interval", [Measured(low=run.low, high=run.high) for run in runs]),
        ]
    if tested := not (scores[1:] or for_paper):  # Equal scores share a rank, so rows are numbered.
        columns = [_Column("Row", [str(n + 1) for n in range(len(runs))]), *columns, *_tests(board)]
    notes = ["; ".join(note for note in run.notes if note not in shared) for run in runs]
    about = "; ".join(dict.fromkeys([f"{board.claims:,} claims", *_standing(board), *shared]))
    title = f"{board.task} ({about}): {', '.join(dict.fromkeys(s.metric for s in scores))}"
    return _table(title, columns, notes, [_NOT_APART if tested else _INTERVALS, *board.remarks])


def boards_csv(boards: Sequence[Board]) -> str:
    """A row for each score. The rank and the tests are on the board's metric, over all claims."""
    header = ["task", "metric", "claims", "official", "rank", "run", "value", "low", "high"]
    header += ["not_apart_from", "notes", "facet", "slice", "pairs", "board"]
    rows = [
        [
            *(board.task, score.metric, score.claims, run.official),
            *(run.rank if n == 0 else None, run.name, score.value, score.low, score.high),
            *("; ".join(run.not_apart_from) if n == 0 else "", "; ".join(run.notes)),
            *(score.facet, score.slice, score.pairs, board.digest),
        ]
        for board in boards
        for run in board.runs
        for n, score in enumerate(run.scores)
    ]
    return to_csv([header, *rows])


def boards_remarks(boards: Sequence[Board]) -> list[str]:
    return list(dict.fromkeys(f"{b.task}: {remark}" for b in boards for remark in b.remarks))


@dataclass
class _WideRow:
    run: str
    notes: list[str] = field(default_factory=list)
    scores: dict[str, Score] = field(default_factory=dict)


class Wide:
    """A row for each model and its choices, and a column for each score of each board."""

    def __init__(self, boards: Sequence[Board]) -> None:
        self._boards = boards
        self._columns: dict[str, str] = {}  # The heading of each, by a name that has its metric.
        rows: dict[tuple[str, ...], _WideRow] = {}
        for board, label in zip(boards, self._labels(), strict=True):
            scores, shared = board.runs[0].scores, _shared_notes(board)
            sliced, several = scores[-1].facet is not None, scores[-1].metric != board.metric
            headings = [f"{label}, {_slice_name(s, scores)}" if sliced else label for s in scores]
            both = zip(headings, scores, strict=True)
            names = [f"{heading}, {s.metric}" if several else heading for heading, s in both]
            self._columns |= zip(names, headings, strict=True)
            copies = Counter((run.model, *run.choices) for run in board.runs)
            for run in board.runs:
                name = run.model if copies[run.model, *run.choices] == 1 else run.name
                marks = _of_the_entrant(run)
                row = rows.setdefault((name, *marks), _WideRow(name, marks))
                own = [note for note in run.notes if note not in (*shared, *marks)]
                row.notes += [f"{label}: {note}" if boards[1:] else note for note in own]
                row.scores |= zip(names, run.scores, strict=True)
        self._rows = list(rows.values())

    def _labels(self) -> list[str]:
        """Boards of one task are numbered."""
        tasks = [board.task for board in self._boards]
        return [
            task if tasks.count(task) == 1 else f"{task} #{tasks[: n + 1].count(task)}"
            for n, task in enumerate(tasks)
        ]

    def _about(self) -> dict[str, list[str]]:
        return {
            label: [*_standing(board), *_shared_notes(board)]
            for board, label in zip(self._boards, self._labels(), strict=True)
        }

    def table(self) -> Table:
        columns = [_Column("Run", [row.run for row in self._rows])]
        columns += [
            _score_column(heading, [row.scores.get(name) for row in self._rows])
            for name, heading in self._columns.items()
        ]
        title = ", ".join(f"{label} ({'; '.join(about)})" for label, about in self._about().items())
        remarks = [_INTERVALS, *boards_remarks(self._boards)]
        return _table(title, columns, ["; ".join(row.notes) for row in self._rows], remarks)

    def csv(self) -> str:
        parts = ("value", "low", "high", "metric", "claims", "pairs")
        header = [n if part == "value" else f"{n} {part}" for n in self._columns for part in parts]
        about = {f"{label} notes": "; ".join(notes) for label, notes in self._about().items()}
        rows = [
            [
                row.run,
                *(getattr(row.scores.get(n), part, None) for n in self._columns for part in parts),
                *("; ".join(row.notes), *about.values()),
            ]
            for row in self._rows
        ]
        return to_csv([["run", *header, "notes", *about], *rows])

    def as_json(self) -> dict[str, object]:
        return {"tasks": self._about(), "runs": [asdict(row) for row in self._rows]}


def _standing(board: Board) -> list[str]:
    digest = [f"board {board.digest}"] if board.digest else []
    return ["official" if board.official else "not official", *digest]


def _shared_notes(board: Board) -> list[str]:
    """Those on the data, which hold for every row."""
    first = board.runs[0]
    own = _of_the_entrant(first)
    return [n for n in first.notes if n not in own and all(n in run.notes for run in board.runs)]


def _of_the_entrant(run: Standing) -> list[str]:
    return [note for note in run.notes if note in (SUBMISSION, PUBLISHED, *run.choices)]


def _table(title: str, columns: list[_Column], notes: list[str], remarks: list[str]) -> Table:
    header, cells, below = zip(*columns, *[_Column("Notes", notes)] * any(notes), strict=True)
    return Table(title, header, list(zip(*cells, strict=True)), remarks, below * any(below))


def _slice_name(score: Score, scores: Sequence[Score]) -> str:
    several = len({each.facet for each in scores} - {None}) > 1
    return f"{score.facet}: {score.slice}" if score.facet and several else score.slice or "all"


def _score_column(
    name: str, scores: Sequence[Score | None], beside: Sequence[Score] = ()
) -> _Column:
    """It names its metric, unless that is the only one `beside` it."""
    first = next(filter(None, scores))
    count = f"n={first.claims:,}" + ("" if first.pairs is None else f", {first.pairs:,} pairs")
    alone = {score.metric for score in beside} == {first.metric}
    cells = [Measured(s.value, s.low, s.high, s.best) if s else Measured() for s in scores]
    return _Column(name, cells, count if alone else f"{first.metric}, {count}")


def _tests(board: Board) -> list[_Column]:
    row_of = {run.name: row for row, run in enumerate(board.runs, 1)}
    close = [_ranges(sorted(row_of[name] for name in run.not_apart_from)) for run in board.runs]
    own = [run.name for run in board.runs if not run.published]
    return [_Column("Not apart from rows", close)] + [
        _Column(
            f"p vs row {row_of[name]}",
            ["" if name == run.name else number(run.p.get(name)) for run in board.runs],
        )
        for name in own
        if len(own) < len(board.runs)
    ]


def _ranges(numbers: Sequence[int]) -> str:
    stretches = ([n for _, n in g] for _, g in groupby(enumerate(numbers), lambda p: p[1] - p[0]))
    return ", ".join(f"{s[0]}-{s[-1]}" if len(s) > 2 else ", ".join(map(str, s)) for s in stretches)
