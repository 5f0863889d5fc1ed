"""A model's reply, with its finish reason, token counts and other details."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

STOP, LENGTH = "stop", "length"
FAILED = "failed"
"""The finish reason of a request that got no reply. It is never cached."""

TOP_LOGPROBS = 20
"""How many alternatives a backend gives for each token. Hosted APIs allow no more."""


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int
    """Cached and written tokens included."""
    completion_tokens: int
    """Reasoning included."""
    cached_tokens: int = 0
    """Prompt tokens that the provider read from its cache."""
    cache_write_tokens: int = 0
    """Prompt tokens that the provider wrote to its cache."""


@dataclass(frozen=True, slots=True)
class Token:
    """One generated token, and what the model might have written in its place."""

    text: str
    """With its leading space, so that a reply's tokens join up to its text."""
    logprob: float
    top_logprobs: Sequence[tuple[str, float]]
    """The likeliest tokens at this position, before temperature and other sampling settings."""


@dataclass(frozen=True, slots=True)
class Reply:
    """A field is None if the backend did not report it."""

    text: str
    finish_reason: str | None = None
    usage: Usage | None = None
    reasoning: str | None = None
    served_model: str | None = None
    """The model that a server's response named."""
    tokens: Sequence[Token] | None = None
    """Given by a backend when the decoding asks for logprobs. They are never stored."""
    probabilities: Mapping[str, float] | None = None
    """By label, as read from `tokens`."""
    follow_up: "Reply | None" = None
    """The model's second turn, if this reply left its label in doubt."""
    refused: tuple[str, ...] = ()
    """Default settings that the server refused, so that this reply was asked for without them."""
    resumed: bool = False
    """Whether it was saved by an earlier run. This is not stored."""

    @property
    def cut_off(self) -> bool:
        return self.finish_reason == LENGTH

    @property
    def turns(self) -> "list[Reply]":
        return [self, self.follow_up] if self.follow_up else [self]

    def with_reasoning_split_at(self, end_of_thinking: str | None) -> "Reply":
        """Move the text before the mark to `reasoning`: all of it, if cut off before the mark."""
        if not end_of_thinking or self.reasoning is not None:
            return self
        reasoning, mark, answer = self.text.rpartition(end_of_thinking)
        if mark:
            return replace(self, text=answer.lstrip(), reasoning=reasoning)
        return replace(self, text="", reasoning=self.text) if self.cut_off else self

    def as_json(self) -> dict[str, Any]:
        stored = {
            "text": self.text,
            "finish_reason": self.finish_reason,
            "usage": self.usage and asdict(self.usage),
            "reasoning": self.reasoning,
        }
        optional = {
            "served_model": self.served_model,
            "refused": list(self.refused) or None,
            "probabilities": self.probabilities,
            "follow_up": self.follow_up and self.follow_up.as_json(),
        }
        return stored | {name: value for name, value in optional.items() if value is not None}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Reply":
        usage, follow_up = stored.get("usage"), stored.get("follow_up")
        return cls(
            text=stored["text"],
            finish_reason=stored.get("finish_reason"),
            usage=Usage(**usage) if usage else None,
            reasoning=stored.get("reasoning"),
            served_model=stored.get("served_model"),
            refused=tuple(stored.get("refused", ())),
            probabilities=stored.get("probabilities"),
            follow_up=cls.from_json(follow_up) if follow_up else None,
        )


def total_usage(replies: Iterable[Reply]) -> Usage | None:
    """The sum over the replies and follow-ups that have token counts."""
    counted = [turn.usage for reply in replies for turn in reply.turns if turn.usage]
    if not counted:
        return None
    names = [each.name for each in fields(Usage)]
    return Usage(**{name: sum(getattr(usage, name) for usage in counted) for name in names})
