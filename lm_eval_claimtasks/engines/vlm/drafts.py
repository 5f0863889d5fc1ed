"""A reply while it grows, and when it is finished."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from lm_eval_claimtasks.engines.vlm.prompts import Integers, Prompt


@dataclass(frozen=True)
class Written:
    prompt_tokens: int
    tokens: list[int]
    cut_off: bool


class Draft:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.rules = prompt.job.rules
        self.tokens: list[int] = []
        self.length = len(prompt)
        self.max_length = self.length + self.rules.max_tokens
        self._last_position: list[int] = prompt.positions[:, -1].tolist()

    def append(self, token: int) -> None:
        self.tokens.append(token)
        self.length += 1

    def newest_position(self) -> list[int]:
        """On each rotary axis."""
        return [axis + len(self.tokens) for axis in self._last_position]

    def marks(self) -> Integers:
        return np.concatenate([self.prompt.marks, np.array(self.tokens, np.int64)])

    def positions(self) -> Integers:
        given = self.prompt.positions
        later = given[:, -1:] + np.arange(1, len(self.tokens) + 1)
        return np.concatenate([given, later], axis=1)

    def ahead(self) -> Integers:
        return np.concatenate([self.prompt.ahead, np.zeros(len(self.tokens), np.int64)])


class Endings:
    """Ends a reply where the stock backend's stopping criteria would."""

    def __init__(self, tokenizer: Any) -> None:
        self._decode = tokenizer.decode
        self._piece: Callable[[int], str] = cache(tokenizer.decode)

    def finish(self, draft: Draft) -> Written | None:
        tokens, rules = draft.tokens, draft.rules
        stopped = tokens[-1] in rules.end_ids or any(
            self._could_end(stop, tokens[-1]) and stop in self._decode(tokens[-last:])
            for stop, last in rules.stops
        )
        if stopped or draft.length >= draft.max_length:
            return Written(len(draft.prompt), tokens, not stopped)
        return None

    def _could_end(self, stop: str, token: int) -> bool:
        """Spares most decoding. A lone token may lose its space, or be part of a character."""
        last = stop[-1:]
        return last == " " or not last.isascii() or last in self._piece(token)
