"""What came back: a model's reply, with all that its backend said of it."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

STOP, LENGTH = "stop", "length"
FAILED = "failed"
"""The finish reason of a request that got no reply. It is never cached."""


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

    def apart_at(self, end_of_thinking: str | None) -> "Reply":
        """With all up to that mark as its reasoning. Cut off before it, all is reasoning."""
        if not end_of_thinking or self.reasoning is not None:
            return self
        reasoning, mark, answer = self.text.rpartition(end_of_thinking)
        if mark:
            return replace(self, text=answer.lstrip(), reasoning=reasoning)
        return replace(self, text="", reasoning=self.text) if self.cut_off else self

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
