"""A leaderboard laid out as a table of its own, and the parts that all layouts share."""

from collections.abc import Sequence
from typing import NamedTuple

from more_itertools import consecutive_groups

from lm_eval_claimtasks.analysis.leaderboard import Board
from lm_eval_claimtasks.analysis.reading.runs import PUBLISHED, SUBMISSION
from lm_eval_claimtasks.analysis.rendering.text_table import Cell, Measured, Table
from lm_eval_claimtasks.analysis.rendering.wording import counted, number
from lm_eval_claimtasks.analysis.standings import QUOTED, Score, Standing
from lm_eval_claimtasks.files.sheets import to_csv

RUN_HEADING = "Run"
ON_INTERVALS = "Each score has its 95% interval."
_ON_TESTS = "Tied: p is 0.05 or more in a paired test, uncorrected for the number of tests."
_TERMINAL_SCORES_ABREAST = 6


class TableColumn(NamedTuple):
    heading: str
    cells: Sequence[Cell]
    subheading: str = ""


def board_table(board: Board, for_paper: bool = False) -> Table:
    """A paper's table leaves out the tests, and gives notes that all runs share in its title."""
    runs, scores = board.runs, board.runs[0].scores
    ranks = [number(run.rank, "d") for run in runs]
    if not (board.official or for_paper):
        ranks = [f"{rank} (unofficial)" for rank in ranks]
    columns = [TableColumn("Rank", ranks), TableColumn(RUN_HEADING, [run.name for run in runs])]
    columns += _score_columns(board)
    remark = ON_INTERVALS
    if len(scores) == 1 and not for_paper:
        # The tests refer to rows by number, since equal scores share a rank.
        numbers = TableColumn("Row", [str(row) for row in range(1, len(runs) + 1)])
        columns, remark = [numbers, *columns, *_test_columns(board)], _ON_TESTS
    shared = shared_notes(board) if for_paper else []
    notes = ["; ".join(note for note in run.notes if note not in shared) for run in runs]
    about = [f"{board.claims:,} claims", *status_notes(board), *shared]
    if len(scores) == 1 and scores[0].clusters:
        about.append(counted(scores[0].clusters, "cluster"))
    metrics = ", ".join(dict.fromkeys(score.metric for score in scores))
    title = f"{board.task} ({'; '.join(dict.fromkeys(about))}): {metrics}"
    return table_of(title, columns, notes, [remark, *board.remarks])


def boards_csv(boards: Sequence[Board]) -> str:
    """A row for each score. The rank and the tests are on the board's metric, over all claims."""
    rows = [
        {
            "task": board.task,
            "metric": score.metric,
            "claims": score.claims,
            "official": run.official,
            "rank": run.rank if position == 0 else None,
            "run": run.name,
            "value": score.value,
            "low": score.low,
            "high": score.high,
            "not_apart_from": "; ".join(run.not_apart_from) if position == 0 else "",
            "notes": "; ".join(run.notes),
            "facet": score.facet,
            "slice": score.slice,
            "pairs": score.pairs,
            "board": board.digest,
            "clusters": score.clusters,
        }
        for board in boards
        for run in board.runs
        for position, score in enumerate(run.scores)
    ]
    return to_csv([list(rows[0]), *(list(row.values()) for row in rows)])


def boards_remarks(boards: Sequence[Board]) -> list[str]:
    return list(dict.fromkeys(f"{b.task}: {remark}" for b in boards for remark in b.remarks))


def for_terminal(table: Table) -> Table:
    """With many scores, the table is transposed: a row for each score, a column for each run."""
    scores = sum(isinstance(cell, Measured) for cell in table.rows[0])
    if scores <= max(_TERMINAL_SCORES_ABREAST, len(table.rows)):
        return table
    rows = list(zip(table.headings, *table.rows, strict=True))
    names = rows.pop(table.header.index(RUN_HEADING))
    return Table(table.title, [str(name) for name in names], rows, table.remarks)


def table_of(
    title: str, columns: Sequence[TableColumn], notes: Sequence[str], remarks: Sequence[str]
) -> Table:
    if any(notes):
        columns = [*columns, TableColumn("Notes", notes)]
    header = [column.heading for column in columns]
    rows = list(zip(*(column.cells for column in columns), strict=True))
    subheader = [column.subheading for column in columns]
    return Table(title, header, rows, remarks, subheader if any(subheader) else ())


def score_column(heading: str, scores: Sequence[Score | None], with_metric: bool) -> TableColumn:
    """`scores` has None for a run that is not on the column's board."""
    present = [score for score in scores if score]
    first = present[0]
    parts = [first.metric] if with_metric else []
    parts.append(f"n={first.claims:,}")
    if first.pairs is not None:
        parts.append(f"{first.pairs:,} pairs")
    if clusters := max(score.clusters or 0 for score in present):
        parts.append(counted(clusters, "cluster"))
    cells = [Measured(s.value, s.low, s.high, s.best) if s else Measured() for s in scores]
    return TableColumn(heading, cells, ", ".join(parts))


def slice_names(scores: Sequence[Score]) -> list[str]:
    """For each score, its slice, with the facet if there are several."""
    several_facets = len({score.facet for score in scores if score.facet}) > 1
    names = []
    for score in scores:
        if score.slice is None:
            names.append("all")
        elif several_facets or score.slice == "all":
            names.append(f"{score.facet}: {score.slice}")
        else:
            names.append(score.slice)
    return names


def has_several_metrics(board: Board) -> bool:
    return any(score.metric != board.metric for score in board.runs[0].scores)


def status_notes(board: Board) -> list[str]:
    notes = ["official" if board.official else "not official"]
    if board.digest:
        notes.append(f"board {board.digest}")
    return notes


def shared_notes(board: Board) -> list[str]:
    """The notes on the data, which hold for every row."""
    first = board.runs[0]
    on_data = [note for note in first.notes if note not in entrant_notes(first)]
    return [note for note in on_data if all(note in run.notes for run in board.runs)]


def entrant_notes(run: Standing) -> list[str]:
    """The notes on what kind of entry the run is, and on its choices."""
    return [note for note in run.notes if note in (SUBMISSION, PUBLISHED, QUOTED, *run.choices)]


def _score_columns(board: Board) -> list[TableColumn]:
    runs, scores = board.runs, board.runs[0].scores
    if len(scores) == 1:
        values = [Measured(run.value, best=run.scores[0].best) for run in runs]
        intervals = [Measured(low=run.low, high=run.high) for run in runs]
        return [TableColumn(board.metric, values), TableColumn("95% interval", intervals)]
    with_metric = has_several_metrics(board)
    return [
        score_column(name, [run.scores[position] for run in runs], with_metric)
        for position, name in enumerate(slice_names(scores))
    ]


def _test_columns(board: Board) -> list[TableColumn]:
    """Beside published runs, each of the user's own also gets a column of p-values."""
    row_of = {run.name: row for row, run in enumerate(board.runs, 1)}
    close = [_ranges(sorted(row_of[name] for name in run.not_apart_from)) for run in board.runs]
    columns = [TableColumn("Tied with rows", close)]
    if not any(run.published and run.p for run in board.runs):
        return columns
    for own in board.runs:
        if not own.published:
            cells = ["" if run is own else number(run.p.get(own.name)) for run in board.runs]
            columns.append(TableColumn(f"p vs row {row_of[own.name]}", cells))
    return columns


def _ranges(numbers: Sequence[int]) -> str:
    """Such as "1, 2, 4-7"."""
    parts = []
    for group in map(list, consecutive_groups(numbers)):
        if len(group) > 2:
            parts.append(f"{group[0]}-{group[-1]}")
        else:
            parts += [str(row) for row in group]
    return ", ".join(parts)
