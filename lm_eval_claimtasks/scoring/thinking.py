"""The part of a reply that is the model's answer rather than its thinking."""

import re

MAX_REPLY_CHARS = 4_000_000

_TAG = r"(?:think|thinking|thought|reasoning)"
_OPENS = re.compile(rf"<{_TAG}>|\[think\]|◁think▷|<\|channel\|>analysis", re.IGNORECASE)
_CLOSES = re.compile(
    rf"</{_TAG}>|\[/think\]|◁/think▷|<\|channel\|>final(?:<\|message\|>)?", re.IGNORECASE
)


def drop_thinking(reply: str) -> str:
    """Remove every thinking block. A reply past `MAX_REPLY_CHARS` has no answer."""
    if len(reply) > MAX_REPLY_CHARS:
        return ""
    *closed, rest = _CLOSES.split(reply)
    # A chat template may open the block itself, so text with only a closing tag is thinking too.
    kept = [part[: opened.start()] for part in closed if (opened := _OPENS.search(part))]
    return "\n".join([*kept, _OPENS.split(rest, maxsplit=1)[0]])


def stops_while_thinking(reply: str) -> bool:
    return bool(_OPENS.search(_CLOSES.split(reply)[-1]))
