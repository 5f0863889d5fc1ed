"""The finish reasons with which a response counts as a reply."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from lm_eval_claimtasks.core.reply import LENGTH, STOP, Reply

FINISH_REASONS = {
    "stop": STOP,
    "end_turn": STOP,
    "stop_sequence": STOP,
    "complete": STOP,
    "eos": STOP,
    "eos_token": STOP,
    "length": LENGTH,
    "max_tokens": LENGTH,
    "model_length": LENGTH,
    "model_context_window_exceeded": LENGTH,
}
"""From a server's finish reason, in lower case, to ours. Any other is a failure."""


def finish_reason_in(choice: Mapping[str, Any]) -> Any:
    """The provider's own. litellm reports `error`, and any that it does not know, as `stop`."""
    from_provider = choice.get("provider_specific_fields") or {}
    return from_provider.get("native_finish_reason") or choice.get("finish_reason")


def cut_off_at(limit: int | None, reply: Reply) -> Reply:
    """A reply whose token count reaches the limit is cut off, though some servers say `stop`."""
    if limit and reply.usage and reply.usage.completion_tokens >= limit:
        return replace(reply, finish_reason=LENGTH)
    return reply


def is_real_reply(stored: Reply) -> bool:
    """For what a version before 0.3.0 cached, which stored some errors as empty replies."""
    if stored.finish_reason and stored.finish_reason not in FINISH_REASONS:
        return False
    return bool(stored.text.strip() or stored.reasoning or stored.cut_off)
