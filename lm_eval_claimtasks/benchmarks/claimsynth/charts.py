"""A simulated climate chart: its numbers, and the picture, table and graph that all state them."""

from dataclasses import dataclass
from typing import Any

from lm_eval_claimtasks.benchmarks.claimsynth.pictures import GRID_LEVELS, Mark, Plot, Series, Style
from lm_eval_claimtasks.benchmarks.claimsynth.quantities import Quantity

SOURCE = "claimsynth"
TYPES: dict[Mark, str] = {"line": "Line Graph", "bar": "Bar Chart", "dot": "Scatter Plot"}
FACT_FIELDS = (
    *("subject", "subject_type", "attribute", "attribute_type", "value", "value_range", "unit"),
    *("time_range", "temporal_granularity", "relation", "trend", "reference_frame", "uncertainty"),
)


@dataclass(frozen=True)
class Topic:
    """All that sibling charts have in common, and so all that their caption can tell."""

    quantity: Quantity
    mark: Mark
    banded: bool
    period: str
    first_year: int
    caption: str

    def label(self, time: int) -> str:
        if self.period == "decade":
            return f"{self.first_year + 10 * time}s"
        return str(self.first_year + time)

    def when(self, time: int) -> str:
        if self.period == "decade":
            return f"the {self.label(time)}"
        return self.label(time)

    def subject(self, place: str) -> str:
        subject = f"the {self.quantity.name} at {place}"
        if self.banded:  # Only claims about the line itself are then beyond dispute.
            return f"the central estimate of {subject}"
        return subject


@dataclass(frozen=True)
class Measurement:
    level: int
    spread: int


@dataclass(frozen=True)
class SimulatedChart:
    topic: Topic
    style: Style
    measurements: dict[str, dict[int, Measurement]]

    @property
    def times(self) -> list[int]:
        return sorted(next(iter(self.measurements.values())))

    def plot(self) -> Plot:
        topic, quantity, times = self.topic, self.topic.quantity, self.times
        series = tuple(
            Series(
                place,
                {time - times[0]: record[time].level for time in times},
                {time - times[0]: record[time].spread for time in times} if topic.banded else None,
            )
            for place, record in self.measurements.items()
        )
        return Plot(
            style=self.style,
            mark=topic.mark,
            title=topic.caption,
            x_title=topic.period.capitalize(),
            x_labels=tuple(map(topic.label, range(times[0], times[-1] + 1))),
            y_title=f"{quantity.name.capitalize()} ({quantity.unit})",
            y_labels=tuple(map(quantity.number, GRID_LEVELS)),
            series=series,
            zero_level=quantity.zero_level,
        )

    def table(self) -> str:
        topic, columns = self.topic, self._columns()
        rows = [
            ["TITLE", topic.caption],
            [topic.period.capitalize(), *(f"{name} ({topic.quantity.unit})" for name in columns)],
        ]
        for time in self.times:
            numbers = (topic.quantity.number(levels[time]) for levels in columns.values())
            rows.append([topic.label(time), *numbers])
        return "\n".join(" | ".join(row) for row in rows)

    def _columns(self) -> dict[str, dict[int, int]]:
        columns = {}
        for place, record in self.measurements.items():
            sides = {place: 0, "Lower bound": -1, "Upper bound": 1}
            for name in sides if self.topic.banded else [place]:
                columns[name] = {t: at.level + sides[name] * at.spread for t, at in record.items()}
        return columns

    def graph(self) -> dict[str, Any]:
        facts = [fact for place in self.measurements for fact in self._facts(place)]
        topic = self.topic
        return {"title": topic.caption, "type": TYPES[topic.mark], "source": SOURCE, "facts": facts}

    def _facts(self, place: str) -> list[dict[str, Any]]:
        topic, quantity, record = self.topic, self.topic.quantity, self.measurements[place]
        subject = f"{quantity.name} at {place}"

        def fact(time: int, **fields: object) -> dict[str, Any]:
            return dict.fromkeys(FACT_FIELDS) | {
                "attribute": quantity.name,
                "unit": quantity.unit,
                "time_range": topic.label(time),
                "temporal_granularity": topic.period,
                **fields,
            }

        facts = []
        for time in self.times:
            level, spread = record[time].level, record[time].spread
            # A triplet's tail is the value alone, so the time has to be in its subject.
            dated = f"{subject} in {topic.when(time)}"
            values = {"was": level}
            if topic.banded:
                values |= {"had lower bound": level - spread, "had upper bound": level + spread}
            for relation, at in values.items():
                facts.append(
                    fact(time, subject=dated, relation=relation, value=quantity.number(at))
                )
        levels = [measurement.level for measurement in record.values()]
        for relation, level in (("was highest in", max(levels)), ("was lowest in", min(levels))):
            times = [time for time in self.times if record[time].level == level]
            facts += [fact(time, subject=subject, relation=relation) for time in times]
        return facts
