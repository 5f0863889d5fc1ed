"""Keep data from being read as an image placeholder or as a model's control token."""

import re
from collections.abc import Iterable
from typing import Any

from lm_eval_claimtasks.core.claims import IMAGE

_INVISIBLE = "\u200b"


class Escaper:
    """Breaks each reserved string with a zero-width space, so that it is tokenised as text."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        marked = {token for token in reserved if len(token) > 2 and token[0] in "<["}
        self._reserved = re.compile("|".join(map(re.escape, sorted(marked))) or "(?!)")

    def __call__(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._reserved.sub(lambda match: _broken(match[0]), value)
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        return value


def restore_placeholders(text: str) -> str:
    """Undo the escaping of `<image>`, for a chat API, which gets images separately from text."""
    return text.replace(_broken(IMAGE), IMAGE)


def _broken(token: str) -> str:
    return token[0] + _INVISIBLE + token[1:]
