"""What a prompt lets a model answer, and in which format."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto


class Meaning(Enum):
    """What a phrase in a reply says, before a benchmark gives it a label."""

    SUPPORT = auto()
    REFUTE = auto()
    NOT_ENOUGH_INFO = auto()
    NOT_SUPPORT = auto()
    NOT_REFUTE = auto()
    FIRST = auto()
    SECOND = auto()
    UNCLEAR = auto()


@dataclass(frozen=True)
class Answers:
    meanings: Mapping[Meaning, str]
    marker: str | None = None
    """The tag or heading that the prompt asks for. None asks for the label alone."""

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.meanings.values()))
