"""`leaderboard --wide`: a row for each model, and a column for each score of each board."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field

from lm_eval_claimtasks.analysis.leaderboard import Board
from lm_eval_claimtasks.analysis.rendering import layouts
from lm_eval_claimtasks.analysis.rendering.text_table import Table
from lm_eval_claimtasks.analysis.standings import Score, Standing
from lm_eval_claimtasks.files.sheets import to_csv

_CSV_FIELDS = ("low", "high", "metric", "claims", "pairs", "clusters")


@dataclass
class _WideRow:
    run: str
    notes: list[str] = field(default_factory=list)
    scores: dict[str, Score] = field(default_factory=dict)
    """By the name of their column."""


class WideTable:
    """Runs share a row when their model, `claimtasks_model_id` and choices are the same."""

    def __init__(self, boards: Sequence[Board]) -> None:
        self._boards = dict(zip(_board_names(boards), boards, strict=True))
        self._model_ids: dict[str, set[str | None]] = defaultdict(set)
        for board in boards:
            for run in board.runs:
                self._model_ids[run.model].add(run.model_id)
        self._headings: dict[str, str] = {}  # By the column's name, which is unique.
        self._rows: dict[tuple[str | None, ...], _WideRow] = {}
        for name, board in self._boards.items():
            self._add(name, board)

    def _add(self, board_name: str, board: Board) -> None:
        headings = _column_headings(board_name, board)
        self._headings |= headings
        shared = layouts.shared_notes(board)
        copies = Counter(map(_entrant, board.runs))
        for run in board.runs:
            name = self._model_name(run) if copies[_entrant(run)] == 1 else run.name
            marks = layouts.entrant_notes(run)
            row = self._rows.setdefault((name, run.model_id, *marks), _WideRow(name, list(marks)))
            row.scores |= zip(headings, run.scores, strict=True)
            for note in run.notes:
                if note not in (*shared, *marks):
                    row.notes.append(f"{board_name}: {note}" if len(self._boards) > 1 else note)

    def _model_name(self, run: Standing) -> str:
        if run.model_id and len(self._model_ids[run.model]) > 1:
            return f"{run.model}, {run.model_id}"
        return run.model

    def _board_notes(self) -> dict[str, list[str]]:
        return {
            name: [*layouts.status_notes(board), *layouts.shared_notes(board)]
            for name, board in self._boards.items()
        }

    def table(self) -> Table:
        rows = self._rows.values()
        columns = [layouts.TableColumn(layouts.RUN_HEADING, [row.run for row in rows])]
        for name, heading in self._headings.items():
            scores = [row.scores.get(name) for row in rows]
            columns.append(layouts.score_column(heading, scores, with_metric=True))
        title = ", ".join(f"{name} ({'; '.join(n)})" for name, n in self._board_notes().items())
        remarks = [layouts.ON_INTERVALS, *layouts.boards_remarks(list(self._boards.values()))]
        return layouts.table_of(title, columns, ["; ".join(row.notes) for row in rows], remarks)

    def csv(self) -> str:
        board_notes = self._board_notes()
        header = ["run"]
        for name in self._headings:
            header += [name, *(f"{name} {part}" for part in _CSV_FIELDS)]
        header += ["notes", *(f"{name} notes" for name in board_notes)]
        lines: list[Sequence[object]] = [header]
        for row in self._rows.values():
            cells: list[object] = [row.run]
            for name in self._headings:
                score = asdict(row.scores[name]) if name in row.scores else {}
                cells += [score.get(part) for part in ("value", *_CSV_FIELDS)]
            cells += ["; ".join(notes) for notes in (row.notes, *board_notes.values())]
            lines.append(cells)
        return to_csv(lines)

    def as_json(self) -> dict[str, object]:
        return {"tasks": self._board_notes(), "runs": [asdict(row) for row in self._rows.values()]}


def _entrant(run: Standing) -> tuple[str | None, ...]:
    return run.model, run.model_id, *run.choices


def _board_names(boards: Sequence[Board]) -> list[str]:
    """Each board's task, numbered if the task has several boards."""
    totals = Counter(board.task for board in boards)
    seen: Counter[str] = Counter()
    names = []
    for board in boards:
        seen[board.task] += 1
        names.append(f"{board.task} #{seen[board.task]}" if totals[board.task] > 1 else board.task)
    return names


def _column_headings(board_name: str, board: Board) -> dict[str, str]:
    """By the column's name, its heading. The name also has the metric, if there are several."""
    scores = board.runs[0].scores
    is_sliced = any(score.facet for score in scores)
    several_metrics = layouts.has_several_metrics(board)
    headings = {}
    for score, slice_name in zip(scores, layouts.slice_names(scores), strict=True):
        heading = f"{board_name}, {slice_name}" if is_sliced else board_name
        headings[f"{heading}, {score.metric}" if several_metrics else heading] = heading
    return headings
