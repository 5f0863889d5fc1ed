"""What a prompt lets a model answer, and in which format."""

from dataclasses import dataclass
from enum import Enum, auto


class Meaning(Enum):
    """What a verdict says, whatever a benchmark calls it."""

    SUPPORT = auto()
    REFUTE = auto()
    NOT_ENOUGH_INFO = auto()


@dataclass(frozen=True)
class Words:
    """The ways to give one label. Case, underscores and Markdown do not matter."""

    label: str
    names: tuple[str, ...] = ()
    """Other answers that mean this label."""
    cues: tuple[str, ...] = ()
    """Words that only hint at this label. After another label, they make the reply doubtful."""
    shorthands: tuple[str, ...] = ()
    """Words that count as an answer only after the marker."""
    meaning: Meaning | None = None
    """None for a choice between images, and for a label of the user's own."""


@dataclass(frozen=True)
class Answers:
    words: tuple[Words, ...]
    marker: str | None = None
    """The tag or heading that the prompt asks for. None asks for the label alone."""
    is_choice: bool = False
    """The labels name things in the prompt, so a reply also uses them as headings."""
    doubts: tuple[str, ...] = ()
    """Words that raise doubt after any answer, unless they are among its label's cues."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(words.label for words in self.words)

    @property
    def meanings(self) -> dict[Meaning, str]:
        return {words.meaning: words.label for words in self.words if words.meaning}
