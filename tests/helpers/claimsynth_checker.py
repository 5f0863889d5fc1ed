"""Labels worked out from a claim's words and an exact table, with none of the generator's code.

Each function also gives the room: how far the numbers are from changing the answer.
"""

import re
from fractions import Fraction
from math import inf
from statistics import linear_regression, mean

UP = {"above", "higher", "highest", "more", "upward", "rose", "wider"}
CONVERSIONS = {
    ("cm", "mm"): 10,
    ("mm", "cm"): Fraction(1, 10),
    ("m", "cm"): 100,
    ("km/h", "m/s"): Fraction(1000, 3600),
    ("litres per second", "m³/s"): Fraction(1, 1000),
    ("hectares", "km²"): Fraction(1, 100),
}


def sign(word):
    return 1 if word in UP else -1


def positive(difference):
    return difference > 0, abs(difference)


class NotShown(Exception):
    pass


class ChartTable:
    def __init__(self, text):
        (_, self.title), (period, *heads), *rows = (line.split(" | ") for line in text.split("\n"))
        self.step = {"Year": 1, "Decade": 10}[period]
        (self.unit,) = {re.search(r"\((.+)\)", head)[1] for head in heads}
        self.columns = {
            head.split(" (")[0]: {row[0]: Fraction(row[column]) for row in rows}
            for column, head in enumerate(heads, 1)
        }

    def at(self, place, when):
        try:
            return self.columns[place][when.removeprefix("the ")]
        except KeyError:
            raise NotShown from None

    def span(self, place, first, last):
        first, last = (int(re.search(r"\d{4}", when)[0]) for when in (first, last))
        labels = [f"{year}{'s' * (self.step == 10)}" for year in range(first, last + 1, self.step)]
        shown = [label in self.columns.get(place, ()) for label in labels]
        assert all(shown) or not any(shown), "a partly shown span could be argued either way"
        return {label: self.at(place, label) for label in labels}

    def band(self, place, when):
        self.at(place, when)
        return self.at("Lower bound", when), self.at("Upper bound", when)

    def amount(self, text):
        number, unit = text.split(" ", 1)
        return Fraction(number) * (1 if unit == self.unit else CONVERSIONS[unit, self.unit])


def about(table, when, place, amount):
    actual, claimed = table.at(place, when), table.amount(amount)
    error = abs(actual - claimed)
    if error <= abs(claimed) / 20:
        return True, inf
    assert error >= max(abs(claimed), abs(actual)) / 4, "could pass for 'about'"
    return False, error


def beyond(table, when, place, word, amount):
    return positive(sign(word) * (table.at(place, when) - table.amount(amount)))


def than_then(table, when, place, word, then):
    assert (when.removeprefix("the ") in table.columns.get(place, ())) == (
        then.removeprefix("the ") in table.columns.get(place, ())
    )
    return positive(sign(word) * (table.at(place, when) - table.at(place, then)))


def than_there(table, when, place, word, there):
    return positive(sign(word) * (table.at(place, when) - table.at(there, when)))


def slopes(values):
    """Change a period, by the end points and by least squares."""
    values = list(values)
    fitted = linear_regression(range(len(values)), [float(value) for value in values]).slope
    return (values[-1] - values[0]) / (len(values) - 1), fitted


def faster_than(values, word, rate):
    answers = [positive(sign(word) * slope - rate) for slope in slopes(values)]
    (truth,) = {truth for truth, _ in answers}
    return truth, min(room for _, room in answers) * (len(values) - 1)


def trend(table, first, last, place, word):
    return faster_than(table.span(place, first, last).values(), word, 0)


def rate(table, first, last, place, word, amount, period):
    assert table.step == {"year": 1, "decade": 10}[period]
    return faster_than(table.span(place, first, last).values(), word, table.amount(amount))


def stands_out(values, key, word):
    rest = dict(values)
    own = rest.pop(key)
    return positive(own - max(rest.values()) if word in UP else min(rest.values()) - own)


def extreme(table, first, last, place, word, when):
    return stands_out(table.span(place, first, last), when.removeprefix("the "), word)


def average(table, first, last, place, word, amount):
    values = table.span(place, first, last).values()
    return positive(sign(word) * (mean(values) - table.amount(amount)))


def counted(table, first, last, place, word, amount, count):
    gaps = [value - table.amount(amount) for value in table.span(place, first, last).values()]
    return sum(sign(word) * gap > 0 for gap in gaps) == int(count), min(map(abs, gaps))


def included(table, when, place, amount):
    low, high = table.band(place, when)
    return positive(min(table.amount(amount) - low, high - table.amount(amount)))


def wider(table, when, place, word, then):
    (low, high), (other_low, other_high) = table.band(place, when), table.band(place, then)
    return positive(sign(word) * ((high - low) - (other_high - other_low)))


WHEN = r"(\d{4}|the \d{4}s)"
AMOUNT = r"(-?[\d.]+ .+?)"
SUBJECT = r"(?:the central estimate of )?the QUANTITY at (\w+)"
POINT = rf"In {WHEN}, {SUBJECT} was"
SPAN = rf"From {WHEN} to {WHEN}(?: inclusive)?, {SUBJECT}"
BAND = rf"In {WHEN}, the uncertainty range of the QUANTITY at (\w+)"
CHART_RULES = {
    rf"{POINT} about {AMOUNT}": about,
    rf"{POINT} (above|below) {AMOUNT}": beyond,
    rf"{POINT} (higher|lower) than in {WHEN}": than_then,
    rf"{POINT} (higher|lower) than at (\w+)": than_there,
    rf"{SPAN} showed an? (upward|downward) trend": trend,
    rf"{SPAN} (rose|fell) at an average rate of more than {AMOUNT} per (year|decade)": rate,
    rf"{SPAN} was (highest|lowest) in {WHEN}": extreme,
    rf"{SPAN} averaged (more|less) than {AMOUNT}": average,
    rf"{SPAN} was (above|below) {AMOUNT} in exactly (\d) (?:years|decades)": counted,
    rf"{BAND} included {AMOUNT}": included,
    rf"{BAND} was (wider|narrower) than in {WHEN}": wider,
}


def only_match(rules, claim):
    matches = [(rule, re.fullmatch(pattern + r"\.", claim)) for pattern, rule in rules.items()]
    ((rule, words),) = [(rule, match.groups()) for rule, match in matches if match]
    return rule, words


def chart_label(claim, table):
    """The label, the room in the table's unit, and the name of the rule that applied."""
    quantity = table.title.split(" at ")[0].lower()
    rule, words = only_match(CHART_RULES, claim.replace(quantity, "QUANTITY"))
    try:
        truth, room = rule(table, *words)
    except NotShown:
        return "NEI", inf, rule.__name__
    return "support" if truth else "refute", room, rule.__name__


def exactly(scores, method, data_set, number):
    error = abs(scores[data_set][method] - Fraction(number))
    return not error, error or inf


NAME = r"([A-Z][\w-]+)"
PAIR_RULES = {
    rf"{NAME} has a higher METRIC than {NAME} on {NAME}": (
        lambda scores, one, other, on: positive(scores[on][one] - scores[on][other])
    ),
    rf"{NAME} is more than (\d+) points ahead of {NAME} in METRIC on {NAME}": (
        lambda scores, one, by, other, on: positive(scores[on][one] - scores[on][other] - int(by))
    ),
    rf"{NAME} has a higher METRIC on {NAME} than on {NAME}": (
        lambda scores, method, one, other: positive(scores[one][method] - scores[other][method])
    ),
    rf"{NAME} has the (highest|lowest) METRIC of the methods shown on {NAME}": (
        lambda scores, method, word, on: stands_out(scores[on], method, word)
    ),
    rf"The METRIC of {NAME} on {NAME} is (above|below) (\d+)%": (
        lambda scores, method, on, word, n: positive(sign(word) * (scores[on][method] - int(n)))
    ),
    rf"The METRIC of {NAME} on {NAME} is ([\d.]+)%": exactly,
}


def pair_label(claim, caption, scores):
    """The label and the room in points. `scores` is by data set, then by method."""
    metric = re.search(r"Test (.+) \(%\)", caption)[1]
    rule, words = only_match(PAIR_RULES, claim.replace(metric, "METRIC"))
    truth, room = rule(scores, *words)
    return "Supported" if truth else "Refuted", room
