"""Three charts with one caption and the same four claims, on which each claim takes each label.

A record has three scopes: three runs of years, or three places. Each sibling leaves out one scope
and has numbers of its own for the other two. A claim is about one scope, so it is NEI on the
sibling that leaves it out, and it is chosen to be true of a second sibling and false of the third.
"""

from dataclasses import dataclass
from functools import partial

from lm_eval_claimtasks.benchmarks.claimsynth.chart_claims import (
    REASONING,
    Kind,
    Measurements,
    Scope,
    kinds_for,
    value_sentence,
)
from lm_eval_claimtasks.benchmarks.claimsynth.charts import Measurement, SimulatedChart, Topic
from lm_eval_claimtasks.benchmarks.claimsynth.draws import Draws
from lm_eval_claimtasks.benchmarks.claimsynth.pictures import Mark, random_style
from lm_eval_claimtasks.benchmarks.claimsynth.quantities import QUANTITIES
from lm_eval_claimtasks.benchmarks.claimsynth.statements import telling_apart

SIBLINGS = 3
PLACE_STEMS = ("Ander", "Brisk", "Corv", "Dunn", "Esker", "Farl", "Gorm", "Hesp", "Istr", "Kelv")
PLACE_ENDINGS = ("avik", "emoor", "isund", "oness", "umere", "adale", "ofell", "iport", "ebay")

# The mark, whether it has an uncertainty band, and whether it shows several places.
DESIGNS: tuple[tuple[Mark, bool, bool], ...] = (
    ("line", False, False),
    ("bar", False, False),
    ("dot", False, False),
    ("line", True, False),
    ("line", False, True),
    ("bar", False, True),
)


@dataclass(frozen=True)
class LabelledClaim:
    text: str
    label: str
    reasoning: str
    fact: str


@dataclass(frozen=True)
class _SharedClaim:
    text: str
    reasoning: str
    supporting: int
    refuting: int


def siblings(draws: Draws) -> list[tuple[SimulatedChart, list[LabelledClaim]]]:
    scopes = _scopes(draws)
    topic, reference = scopes[0].topic, scopes[0].reference
    records: list[Measurements] = [
        {reference: _stretch(draws, scopes[0].times)} if reference else {} for _ in scopes
    ]
    # The first three claims rotate through the siblings one way, so each chart gets each label.
    turn, twice = draws.pick((1, -1)), draws.below(SIBLINGS)
    claims: list[_SharedClaim] = []
    for absent, scope in enumerate(scopes):
        showing = [(absent + turn) % SIBLINGS, (absent - turn) % SIBLINGS]
        claims += _fill_scope(draws, scope, records, showing, two_claims=absent == twice)

    family = []
    for index, record in enumerate(records):
        places = draws.shuffled(record)
        chart = SimulatedChart(
            topic, random_style(draws), {place: record[place] for place in places}
        )
        labelled = []
        for claim in draws.shuffled(claims):
            label = {claim.supporting: "support", claim.refuting: "refute"}.get(index, "NEI")
            fact = claim.text if label == "support" else _true_sentence(draws, chart)
            labelled.append(LabelledClaim(claim.text, label, claim.reasoning, fact))
        family.append((chart, labelled))
    return draws.shuffled(family)


def _scopes(draws: Draws) -> list[Scope]:
    mark, banded, several_places = draws.pick(DESIGNS)
    quantity = draws.pick(QUANTITIES)
    reference, *places = draws.names(PLACE_STEMS, PLACE_ENDINGS, SIBLINGS + 1)
    period = draws.pick(("year", "year", "year", "decade"))
    if several_places:
        length = total = draws.between(6, 8)
    else:
        length = 5 if period == "decade" else 6
        total = SIBLINGS * length
    if period == "decade":
        first_year = draws.between(1850, 2020 - 10 * total, 10)
    else:
        first_year = draws.between(1900, 2025 - total)
    where = "three stations" if several_places else places[0]
    how = "by year" if period == "year" else "mean of each decade"
    caption = f"{quantity.name.capitalize()} at {where}, {how}"
    topic = Topic(quantity, mark, banded, period, first_year, caption)
    if several_places:
        return [Scope(topic, place, range(length), reference) for place in places]
    starts = range(0, total, length)
    return [Scope(topic, places[0], range(start, start + length), None) for start in starts]


def _fill_scope(
    draws: Draws, scope: Scope, records: list[Measurements], showing: list[int], two_claims: bool
) -> list[_SharedClaim]:
    """Draw the numbers of the two siblings `showing` the scope, until claims tell them apart."""

    def find(kind: Kind, supporting: int, refuting: int) -> _SharedClaim | None:
        text = telling_apart(partial(kind, draws, scope), records[supporting], records[refuting])
        return _SharedClaim(text, REASONING[kind], supporting, refuting) if text else None

    kind, *other_kinds = dict.fromkeys(draws.shuffled(kinds_for(scope)))
    second_order = draws.shuffled(showing)
    while True:
        for index in showing:
            records[index].setdefault(scope.place, {}).update(_stretch(draws, scope.times))
        if not (first := find(kind, *showing)):
            continue
        if not two_claims:
            return [first]
        # Any other kind will do, as some pairs of kinds hardly ever fit the same numbers.
        for other in other_kinds:
            if second := find(other, *second_order):
                return [first, second]


def _stretch(draws: Draws, times: range) -> dict[int, Measurement]:
    """A rise, a fall or a scatter about one level. With its band it stays inside the axis."""
    if draws.below(2):
        first, last = draws.shuffled((draws.between(20, 40), draws.between(60, 80)))
        noise = 5
    else:
        first = last = draws.between(35, 65)
        noise = min(first - 15, 85 - first, 28)
    return {
        time: Measurement(
            first + (last - first) * step // (len(times) - 1) + draws.between(-noise, noise),
            draws.between(3, 13),
        )
        for step, time in enumerate(times)
    }


def _true_sentence(draws: Draws, chart: SimulatedChart) -> str:
    place, time = draws.pick(list(chart.measurements)), draws.pick(chart.times)
    amount = chart.topic.quantity.amount(chart.measurements[place][time].level)
    return value_sentence(chart.topic, place, time, amount)
