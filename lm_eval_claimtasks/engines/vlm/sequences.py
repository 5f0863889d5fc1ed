"""A sequence (a prompt and the tokens generated after it), its cache, and when it is finished."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm_eval_claimtasks.engines.adapters.delta_net import LayerState
from lm_eval_claimtasks.engines.vlm.kv_cache import Allocation
from lm_eval_claimtasks.engines.vlm.prompter import Integers, Prompt


class StepLogprobs(NamedTuple):
    """Of one generated token, before penalties, temperature and filters."""

    chosen: float
    top_ids: Integers
    top_logprobs: NDArray[np.float32]


class TokenSequence:
    def __init__(self, prompt: Prompt) -> None:
        self.prompt = prompt
        self.job = prompt.job
        self.generated: list[int] = []
        self.logprobs: list[StepLogprobs] = []
        """One for each generated token, if the job asks for them."""
        self.length = len(prompt)
        self.max_length = self.length + self.job.rules.max_tokens
        self.cut_off = False
        self._last_prompt_position: list[int] = prompt.positions[:, -1].tolist()

    def append(self, token: int) -> None:
        self.generated.append(token)
        self.length += 1

    def newest_token(self) -> int:
        return self.generated[-1] if self.generated else int(self.prompt.content_ids[-1])

    def newest_position(self) -> list[int]:
        """On each rotary axis."""
        return [position + len(self.generated) for position in self._last_prompt_position]

    def content_ids(self) -> Integers:
        return np.concatenate([self.prompt.content_ids, np.array(self.generated, np.int64)])

    def positions(self) -> Integers:
        """[rotary axis, token]"""
        of_prompt = self.prompt.positions
        of_reply = of_prompt[:, -1:] + np.arange(1, len(self.generated) + 1)
        return np.concatenate([of_prompt, of_reply], axis=1)


@dataclass(eq=False)
class Checkpoint:
    """The recurrent layers' states after a sequence's first `length` tokens."""

    length: int
    states: dict[int, LayerState] = field(default_factory=dict)
    """By layer. Empty until those tokens have been prefilled, and always at length 0."""


@dataclass(eq=False)
class CacheEntry:
    """A sequence's place in the caches. A preempted sequence resumes with a new one."""

    sequence: TokenSequence
    allocation: Allocation
    prefix_source: "CacheEntry | None" = None
    """Until the prefill is done: where the first `prefix_length` tokens are copied from."""
    prefix_length: int = 0
    checkpoints: list[Checkpoint] = field(default_factory=list)
    """In order of length. Those within the prefix are shared with its source."""

    @property
    def prefill_length(self) -> int:
        return self.sequence.length - self.prefix_length

    def keep_only_prompt(self) -> None:
        self.allocation.capacity = self.allocation.stored = len(self.sequence.prompt)


class StopCriteria:
    """Ends a sequence where the stock backend's stopping criteria would."""

    def __init__(self, tokenizer: Any) -> None:
        self._decode = tokenizer.decode
        self._decode_one: Callable[[int], str] = cache(tokenizer.decode)

    def has_stopped(self, sequence: TokenSequence) -> bool:
        tokens, rules = sequence.generated, sequence.job.rules
        if tokens[-1] in rules.end_ids:
            return True
        return any(
            self._could_complete(stop, tokens[-1]) and stop in self._decode(tokens[-lookback:])
            for stop, lookback in rules.stops
        )

    def _could_complete(self, stop: str, token: int) -> bool:
        """A quick test that spares most decoding.

        A token that is decoded alone may lose its space or be part of a character, so those pass.
        """
        last = stop[-1:]
        return last == " " or not last.isascii() or last in self._decode_one(token)
