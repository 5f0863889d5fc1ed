"""What the climate charts measure. Amounts are whole thousandths of a unit, so they are exact."""

from dataclasses import dataclass
from fractions import Fraction


def decimal(thousandths: int) -> str:
    whole, part = divmod(abs(thousandths), 1000)
    sign = "-" if thousandths < 0 else ""
    return sign + f"{whole}.{part:03}".rstrip("0").rstrip(".")


@dataclass(frozen=True)
class Quantity:
    name: str
    unit: str
    level_size: int
    other_unit: tuple[str, Fraction] | None = None
    zero_level: int = 0

    def number(self, level: int) -> str:
        return decimal((level - self.zero_level) * self.level_size)

    def amount(self, level: int) -> str:
        return f"{self.number(level)} {self.unit}"

    def change(self, levels: int) -> str:
        return self.amount(levels + self.zero_level)

    def converted(self) -> "Quantity":
        assert self.other_unit is not None
        unit, factor = self.other_unit
        return Quantity(self.name, unit, int(self.level_size * factor), None, self.zero_level)


# All of them swing from year to year, so a chart says nothing about the years that it leaves out.
# Every axis holds zero, so a gap that looks large is also large as a share of the value.
QUANTITIES = (
    Quantity("annual rainfall", "mm", 10_000, ("cm", Fraction(1, 10))),
    Quantity("annual rainfall", "cm", 2_000, ("mm", Fraction(10))),
    Quantity("winter snowfall", "cm", 5_000, ("m", Fraction(1, 100))),
    Quantity("lake ice thickness", "cm", 1_000, ("mm", Fraction(10))),
    Quantity("spring wind speed", "m/s", 100, ("km/h", Fraction(18, 5))),
    Quantity("summer river flow", "m³/s", 500, ("litres per second", Fraction(1000))),
    Quantity("burned area", "km²", 2_000, ("hectares", Fraction(100))),
    Quantity("sea level anomaly", "mm", 2_000, ("cm", Fraction(1, 10)), zero_level=50),
    Quantity("temperature anomaly", "°C", 50, zero_level=50),
    Quantity("sea surface temperature anomaly", "°C", 20, zero_level=40),
    Quantity("frost season length", "days", 2_000),
    Quantity("winter sunshine duration", "hours", 5_000),
)
