"""A simulated paper's table or figure of results, and the edits that SciClaimEval makes to one.

Names and scores are matched at random, and no row is in bold or marked as the authors' own. So an
edited result is exactly as likely as an unedited one, and only the claim can tell them apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import (
    GRID_LEVELS,
    Mark,
    Plot,
    Series,
    Style,
)

# A column's scores lie on evenly spaced rungs, plus a little noise, so that no two are close.
RUNGS = 8


@dataclass(frozen=True)
class ScoreGrid:
    """Scores in tenths of a point, by method and data set. No two in a column share a rung."""

    is_table: bool
    metric: str
    methods: list[str]
    data_sets: list[str]
    rungs: range
    scores: dict[tuple[str, str], int]

    @property
    def margin(self) -> int:
        """The smallest gap that a claim may rest on. Digits can be read more finely than bars."""
        return 10 if self.is_table else 80

    def rows(self) -> list[list[str]]:
        return [["Method", *self.data_sets]] + [
            [method, *(points(self.scores[method, data_set]) for data_set in self.data_sets)]
            for method in self.methods
        ]

    def plot(self, style: Style, mark: Mark) -> Plot:
        columns = list(enumerate(self.data_sets))
        return Plot(
            style=style,
            mark=mark,
            title=f"{self.metric[0].upper()}{self.metric[1:]} by data set",
            x_title="Data set",
            x_labels=tuple(self.data_sets),
            y_title="Score (%)",
            y_labels=tuple(map(str, GRID_LEVELS)),
            series=tuple(
                Series(method, {x: self.scores[method, name] / 10 for x, name in columns})
                for method in self.methods
            ),
        )


def points(tenths: int) -> str:
    return f"{tenths // 10}.{tenths % 10}"


def _score_on(draws: Draws, rung: int) -> int:
    return rung + draws.between(0, 20)


def random_results(
    draws: Draws, is_table: bool, metric: str, methods: list[str], data_sets: list[str]
) -> ScoreGrid:
    methods = draws.sample(methods, draws.between(4, 6) if is_table else draws.between(3, 4))
    data_sets = draws.sample(data_sets, draws.between(3, 5))
    lowest, step = (draws.between(350, 650), 40) if is_table else (draws.between(100, 240), 100)
    rungs = range(lowest, lowest + RUNGS * step, step)
    scores = {
        (method, data_set): _score_on(draws, rung)
        for data_set in data_sets
        for method, rung in zip(methods, draws.sample(rungs, len(methods)), strict=True)
    }
    return ScoreGrid(is_table, metric, methods, data_sets, rungs, scores)


def change_cell(draws: Draws, results: ScoreGrid) -> ScoreGrid:
    method, data_set = draws.pick(results.methods), draws.pick(results.data_sets)
    rungs = results.rungs
    column = (results.scores[other, data_set] for other in results.methods)
    taken = {score - (score - rungs.start) % rungs.step for score in column}
    score = _score_on(draws, draws.pick([rung for rung in rungs if rung not in taken]))
    return replace(results, scores=results.scores | {(method, data_set): score})


def _swap(draws: Draws, results: ScoreGrid, names: list[str]) -> ScoreGrid:
    one, other = draws.sample(names, 2)
    new = {one: other, other: one}
    scores = {
        (new.get(method, method), new.get(data_set, data_set)): score
        for (method, data_set), score in results.scores.items()
    }
    return replace(results, scores=scores)


def swap_methods(draws: Draws, results: ScoreGrid) -> ScoreGrid:
    return _swap(draws, results, results.methods)


def swap_data_sets(draws: Draws, results: ScoreGrid) -> ScoreGrid:
    return _swap(draws, results, results.data_sets)


# SciClaimEval's name for each edit, listed as often as it should be drawn.
Edit = tuple[str, Callable[[Draws, ScoreGrid], ScoreGrid]]
TABLE_EDITS: tuple[Edit, ...] = (
    ("Change the cell values", change_cell),
    ("Change the cell values", change_cell),
    ("Swap rows or columns", swap_methods),
    ("Swap rows or columns", swap_data_sets),
)
FIGURE_EDITS: tuple[Edit, ...] = (
    ("Legend Swap", swap_methods),
    ("Legend Swap", swap_methods),
    ("Category Swap", swap_data_sets),
)
