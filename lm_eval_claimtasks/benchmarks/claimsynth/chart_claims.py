"""The kinds of claim about a climate chart. Each is worded without a look at any numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from lm_eval_claimtasks.benchmarks.claimsynth.charts import Measurement, Topic
from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import GRID_STEP
from lm_eval_claimtasks.benchmarks.claimsynth.quantities import Quantity
from lm_eval_claimtasks.benchmarks.claimsynth.statements import Statement, Truth, clearly_positive

# In levels, which are hundredths of the value axis.
MARGIN = GRID_STEP
GRID_LINE_MARGIN = 5
FAR_FROM_ABOUT = 25
TREND = 30
TREND_SETBACK = 4


@dataclass(frozen=True)
class Scope:
    """The part of a record that a claim is about. `reference` is a place that is always shown."""

    topic: Topic
    place: str
    times: range
    reference: str | None

    @property
    def subject(self) -> str:
        return self.topic.subject(self.place)

    @property
    def span(self) -> str:
        return f"{self.topic.when(self.times[0])} to {self.topic.when(self.times[-1])}"


Measurements = dict[str, dict[int, Measurement]]
ChartStatement = Statement[Measurements]


def _levels(measurements: Measurements, scope: Scope) -> list[int]:
    return [measurements[scope.place][time].level for time in scope.times]


def _direction(draws: Draws, up: str, down: str) -> tuple[int, str]:
    return draws.pick(((1, up), (-1, down)))


def _grid_line(draws: Draws) -> int:
    return draws.between(30, 70, GRID_STEP)


def value_sentence(topic: Topic, place: str, time: int, amount: str) -> str:
    return f"In {topic.when(time)}, {topic.subject(place)} was about {amount}."


def _value_in(quantity: Quantity, draws: Draws, scope: Scope) -> ChartStatement:
    time, claimed = draws.pick(scope.times), draws.between(15, 85, 5)

    def holds(measurements: Measurements) -> Truth:
        error = abs(measurements[scope.place][time].level - claimed)
        if error <= 1 and 20 * error <= abs(claimed - quantity.zero_level):
            return True
        return False if error >= FAR_FROM_ABOUT else None

    return ChartStatement(
        value_sentence(scope.topic, scope.place, time, quantity.amount(claimed)), holds
    )


def value(draws: Draws, scope: Scope) -> ChartStatement:
    return _value_in(scope.topic.quantity, draws, scope)


def converted_value(draws: Draws, scope: Scope) -> ChartStatement:
    return _value_in(scope.topic.quantity.converted(), draws, scope)


def threshold(draws: Draws, scope: Scope) -> ChartStatement:
    time, line = draws.pick(scope.times), _grid_line(draws)
    sign, side = _direction(draws, "above", "below")
    amount = scope.topic.quantity.amount(line)
    return ChartStatement(
        f"In {scope.topic.when(time)}, {scope.subject} was {side} {amount}.",
        lambda measurements: clearly_positive(
            sign * (measurements[scope.place][time].level - line), MARGIN
        ),
    )


def _across_time(
    draws: Draws,
    scope: Scope,
    subject: str,
    words: tuple[str, str],
    size: Callable[[Measurement], int],
) -> ChartStatement:
    one, other = draws.sample(scope.times, 2)
    sign, word = _direction(draws, *words)
    when = scope.topic.when

    def holds(measurements: Measurements) -> Truth:
        record = measurements[scope.place]
        return clearly_positive(sign * (size(record[one]) - size(record[other])), MARGIN)

    return ChartStatement(f"In {when(one)}, {subject} was {word} than in {when(other)}.", holds)


def two_times(draws: Draws, scope: Scope) -> ChartStatement:
    return _across_time(draws, scope, scope.subject, ("higher", "lower"), lambda at: at.level)


def two_places(draws: Draws, scope: Scope) -> ChartStatement:
    assert scope.reference is not None
    time = draws.pick(scope.times)
    one, other = draws.shuffled((scope.place, scope.reference))
    sign, word = _direction(draws, "higher", "lower")
    return ChartStatement(
        f"In {scope.topic.when(time)}, {scope.topic.subject(one)} was {word} than at {other}.",
        lambda measurements: clearly_positive(
            sign * (measurements[one][time].level - measurements[other][time].level), MARGIN
        ),
    )


def trend(draws: Draws, scope: Scope) -> ChartStatement:
    sign, word = _direction(draws, "an upward", "a downward")

    def holds(measurements: Measurements) -> Truth:
        steps = [after - before for before, after in pairwise(_levels(measurements, scope))]
        total = abs(sum(steps))
        onward = steps if sum(steps) > 0 else [-step for step in steps]
        # Neither a zigzag nor a single jump is a trend that everyone would agree on.
        if min(onward) < -TREND_SETBACK or 2 * max(onward) > total:
            return None
        return clearly_positive(sign * sum(steps), TREND)

    return ChartStatement(f"From {scope.span}, {scope.subject} showed {word} trend.", holds)


def extreme(draws: Draws, scope: Scope) -> ChartStatement:
    time = draws.pick(scope.times)
    sign, word = _direction(draws, "highest", "lowest")

    def holds(measurements: Measurements) -> Truth:
        others = [sign * level for level in _levels(measurements, scope)]
        own = others.pop(scope.times.index(time))
        return clearly_positive(own - max(others), MARGIN)

    when = scope.topic.when(time)
    return ChartStatement(f"From {scope.span}, {scope.subject} was {word} in {when}.", holds)


def mean(draws: Draws, scope: Scope) -> ChartStatement:
    line = draws.between(40, 60, GRID_STEP)
    sign, word = _direction(draws, "more", "less")

    def holds(measurements: Measurements) -> Truth:
        average = Fraction(sum(_levels(measurements, scope)), len(scope.times))
        return clearly_positive(sign * (average - line), MARGIN)

    amount = scope.topic.quantity.amount(line)
    return ChartStatement(
        f"From {scope.span}, {scope.subject} averaged {word} than {amount}.", holds
    )


def count(draws: Draws, scope: Scope) -> ChartStatement:
    line, claimed = _grid_line(draws), draws.between(2, len(scope.times) - 1)
    sign, side = _direction(draws, "above", "below")

    def holds(measurements: Measurements) -> Truth:
        gaps = (sign * (level - line) for level in _levels(measurements, scope))
        beyond = [clearly_positive(gap, GRID_LINE_MARGIN) for gap in gaps]
        found = beyond.count(True)
        # One off is too near: a reader may or may not count the span's last period.
        return None if None in beyond or abs(found - claimed) == 1 else found == claimed

    amount, period = scope.topic.quantity.amount(line), scope.topic.period
    return ChartStatement(
        f"From {scope.span} inclusive, {scope.subject} was {side} {amount} "
        f"in exactly {claimed} {period}s.",
        holds,
    )


def rate(draws: Draws, scope: Scope) -> ChartStatement:
    steps, per_step = draws.between(2, 4), draws.pick((2, 4, 5, 10))
    first = draws.pick(scope.times[:-steps])
    part = Scope(scope.topic, scope.place, range(first, first + steps + 1), None)
    sign, verb = _direction(draws, "rose", "fell")

    def holds(measurements: Measurements) -> Truth:
        levels = _levels(measurements, part)
        moment = sum((2 * step - steps) * level for step, level in enumerate(levels))
        # A rate may be read from the end points or from a fitted line; both have to agree.
        by_ends, by_fit = (
            clearly_positive(sign * change - per_step * steps, MARGIN)
            for change in (levels[-1] - levels[0], Fraction(6 * moment, (steps + 1) * (steps + 2)))
        )
        return by_ends if by_ends == by_fit else None

    change, period = scope.topic.quantity.change(per_step), scope.topic.period
    return ChartStatement(
        f"From {part.span}, {scope.subject} {verb} at an average rate of more than {change} "
        f"per {period}.",
        holds,
    )


def _band(scope: Scope) -> str:
    return f"the uncertainty range of the {scope.topic.quantity.name} at {scope.place}"


def band_holds_value(draws: Draws, scope: Scope) -> ChartStatement:
    time, line = draws.pick(scope.times), _grid_line(draws)

    def holds(measurements: Measurements) -> Truth:
        measurement = measurements[scope.place][time]
        return clearly_positive(
            measurement.spread - abs(measurement.level - line), GRID_LINE_MARGIN
        )

    amount = scope.topic.quantity.amount(line)
    return ChartStatement(f"In {scope.topic.when(time)}, {_band(scope)} included {amount}.", holds)


def band_width(draws: Draws, scope: Scope) -> ChartStatement:
    return _across_time(draws, scope, _band(scope), ("wider", "narrower"), lambda at: 2 * at.spread)


Kind = Callable[[Draws, Scope], ChartStatement]

# In the vocabulary of ClimateViz's annotated_reasoning.csv.
REASONING: dict[Kind, str] = {
    value: "Magnitude Extraction",
    threshold: "Magnitude Extraction",
    converted_value: "Unit Interpretation / Conversion",
    two_times: "Temporal Comparison",
    two_places: "Spatial Comparison",
    trend: "Trend Detection",
    extreme: "Anomaly Detection",
    mean: "Temporal Aggregation",
    count: "Temporal Aggregation",
    rate: "Rate of Change Reasoning",
    band_holds_value: "Uncertainty Interpretation",
    band_width: "Uncertainty Interpretation",
}


def kinds_for(scope: Scope) -> list[Kind]:
    """A kind is listed as often as it should be drawn, so that no reasoning type is rare."""
    kinds: list[Kind] = [value, threshold, mean, count, rate, *[two_times, extreme] * 2]
    kinds += [trend] * 3
    if scope.topic.quantity.other_unit:
        kinds += [converted_value] * 2
    if scope.reference:
        kinds += [two_places] * 4
    if scope.topic.banded:
        kinds += [band_holds_value, band_width] * 5
    return kinds
