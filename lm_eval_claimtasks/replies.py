"""What came back: a model's reply, with all that its backend said of it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

STOP, LENGTH = "stop", "length"


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    """Reasoning included."""


@dataclass(frozen=True, slots=True)
class Reply:
    """None stands for what the backend did not say."""

    text: str
    finish_reason: str | None = None
    usage: Usage | None = None
    reasoning: str | None = None

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == LENGTH

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Reply":
        usage = Usage(**counts) if (counts := stored.get("usage")) else None
        return cls(stored["text"], stored.get("finish_reason"), usage, stored.get("reasoning"))


def total_usage(replies: Iterable[Reply]) -> Usage | None:
    """Of the replies that have counts."""
    if not (counted := [reply.usage for reply in replies if reply.usage]):
        return None
    return Usage(sum(u.prompt_tokens for u in counted), sum(u.completion_tokens for u in counted))
