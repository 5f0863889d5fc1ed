"""The kinds of claim about a table or figure of results."""

from collections.abc import Callable
from functools import partial

from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.results import ScoreGrid, points
from lm_eval_claimtasks.benchmarks.claimsynth.statements import (
    Statement,
    Truth,
    clearly_positive,
    telling_apart,
)

ScoreStatement = Statement[ScoreGrid]
ScoreKey = tuple[str, str]


def _cell(draws: Draws, results: ScoreGrid) -> ScoreKey:
    return draws.pick(results.methods), draws.pick(results.data_sets)


def _exceeds(one: ScoreKey, other: ScoreKey, by: int, results: ScoreGrid) -> Truth:
    return clearly_positive(results.scores[one] - results.scores[other] - by, results.margin)


def two_methods(draws: Draws, results: ScoreGrid) -> ScoreStatement:
    (one, other), data_set = draws.sample(results.methods, 2), draws.pick(results.data_sets)
    return ScoreStatement(
        f"{one} has a higher {results.metric} than {other} on {data_set}.",
        partial(_exceeds, (one, data_set), (other, data_set), 0),
    )


def lead(draws: Draws, results: ScoreGrid) -> ScoreStatement:
    (one, other), data_set = draws.sample(results.methods, 2), draws.pick(results.data_sets)
    gap = draws.between(5, 20, 5) if results.is_table else draws.between(10, 40, 10)
    return ScoreStatement(
        f"{one} is more than {gap} points ahead of {other} in {results.metric} on {data_set}.",
        partial(_exceeds, (one, data_set), (other, data_set), 10 * gap),
    )


def two_data_sets(draws: Draws, results: ScoreGrid) -> ScoreStatement:
    method, (one, other) = draws.pick(results.methods), draws.sample(results.data_sets, 2)
    return ScoreStatement(
        f"{method} has a higher {results.metric} on {one} than on {other}.",
        partial(_exceeds, (method, one), (method, other), 0),
    )


def extreme(draws: Draws, results: ScoreGrid) -> ScoreStatement:
    method, data_set = _cell(draws, results)
    sign, word = draws.pick(((1, "highest"), (-1, "lowest")))

    def holds(shown: ScoreGrid) -> Truth:
        column = {name: sign * shown.scores[name, data_set] for name in shown.methods}
        own = column.pop(method)
        return clearly_positive(own - max(column.values()), shown.margin)

    return ScoreStatement(
        f"{method} has the {word} {results.metric} of the methods shown on {data_set}.", holds
    )


def score(draws: Draws, results: ScoreGrid) -> ScoreStatement:
    method, data_set = cell = _cell(draws, results)
    opening = f"The {results.metric} of {method} on {data_set} is"
    if results.is_table:
        claimed = results.scores[cell]

        def holds(shown: ScoreGrid) -> Truth:
            error = abs(shown.scores[cell] - claimed)
            return None if 0 < error < shown.margin else error == 0

        return ScoreStatement(f"{opening} {points(claimed)}%.", holds)
    line = draws.between(200, 800, 100)
    sign, side = draws.pick(((1, "above"), (-1, "below")))
    return ScoreStatement(
        f"{opening} {side} {line // 10}%.",
        lambda shown: clearly_positive(sign * (shown.scores[cell] - line), shown.margin),
    )


KINDS: tuple[Callable[[Draws, ScoreGrid], ScoreStatement], ...] = (
    two_methods,
    lead,
    two_data_sets,
    extreme,
    score,
)


def claim_for(draws: Draws, supporting: ScoreGrid, refuting: ScoreGrid) -> str | None:
    # Several rounds: giving up on some scores more often than on others would hint at the label.
    for kind in draws.shuffled(KINDS) * 10:
        if text := telling_apart(partial(kind, draws, supporting), supporting, refuting):
            return text
    return None
