"""What a prompt lets a model answer, and in which format."""

from dataclasses import dataclass
from enum import Enum, auto


class Meaning(Enum):
    """What a verdict says, whatever a benchmark calls it. Labels come in this order."""

    SUPPORT = auto()
    REFUTE = auto()
    NOT_ENOUGH_INFO = auto()


@dataclass(frozen=True)
class Words:
    """The ways to give one label. Case, underscores and Markdown do not matter."""

    label: str
    names: tuple[str, ...] = ()
    """Answers in themselves, as the label is."""
    predicates: tuple[str, ...] = ()
    """Answers only when said of the claim: "the claim is ...", or "the chart ... the claim"."""
    shorthands: tuple[str, ...] = ()
    """Answers only after the marker."""


@dataclass(frozen=True)
class Answers:
    words: tuple[Words, ...]
    marker: str | None = None
    """The tag or heading that the prompt asks for. None asks for the label alone."""
    is_choice: bool = False
    """The labels name things in the prompt, so a reply also uses them as headings."""
    reversals: tuple[str, ...] = ()
    """Phrases that take back any answer."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(words.label for words in self.words)

    @property
    def meanings(self) -> dict[Meaning, str]:
        return {} if self.is_choice else dict(zip(Meaning, self.labels, strict=False))
