"""Greedy decoding by the rules that the stock backend hands to `generate`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from lm_eval.models.utils import handle_stop_sequences
from lm_eval.models.utils_hf import stop_sequences_criteria
from transformers import GenerationConfig

from lm_eval_claimtasks.harness.cached.support import CannotShare

_APPLIED = {"until", "max_gen_toks", "max_new_tokens", "eos_token_id", "repetition_penalty"}
_SAMPLING = {"do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p"}
_NO_EFFECT = {
    *("bos_token_id", "pad_token_id", "use_cache", "output_attentions", "output_hidden_states"),
    *("transformers_version", "_from_model_config", "attn_implementation"),
}


@dataclass(frozen=True)
class Rules:
    max_tokens: int
    end_ids: frozenset[int]
    stops: tuple[tuple[str, int], ...]
    """Each stop string, and in how many of the last tokens the harness looks for it."""
    repetition_penalty: float

    @classmethod
    def read(cls, lm: Any, gen_kwargs: dict[str, Any]) -> "Rules":
        """Raises CannotShare for anything but plain greedy decoding."""
        sample = gen_kwargs.get("do_sample")
        if sample or (sample is None and gen_kwargs.get("temperature", 0.0) != 0.0):
            raise CannotShare("the requests ask for sampling")
        settings = lm.model.generation_config.to_diff_dict()
        settings.pop("max_length", None)  # The harness always overrides the model's.
        settings |= gen_kwargs
        neutral = GenerationConfig._get_default_generation_params()
        neutral |= {"cache_implementation": "hybrid", "max_length": None}
        for name in sorted(settings.keys() - _APPLIED - _SAMPLING - _NO_EFFECT):
            if settings[name] not in (None, neutral.get(name)):
                raise CannotShare(f"generation uses {name}={settings[name]!r}")
        until = settings.get("until")
        until = handle_stop_sequences(
            list(until) if isinstance(until, list) else until,
            eos=lm.tok_decode(lm.eot_token_id, skip_special_tokens=False),
        )
        criteria = stop_sequences_criteria(lm.tokenizer, until, 0, 1)
        ends = settings.get("eos_token_id")
        return cls(
            int(settings.get("max_new_tokens") or settings.get("max_gen_toks", lm.max_gen_toks)),
            frozenset([ends] if isinstance(ends, int) else ends or ()),
            tuple((criterion.sequence, criterion.sequence_id_len) for criterion in criteria),
            float(settings.get("repetition_penalty") or 1.0),
        )


class Reply:
    """One request's reply while it grows."""

    def __init__(
        self, index: int, rules: Rules, prompt_ids: torch.Tensor, last_position: list[int]
    ) -> None:
        self.index = index
        self.rules = rules
        self.prompt_ids = prompt_ids
        self.tokens: list[int] = []
        self._last_position = last_position
        self._seen: torch.Tensor | None = None

    @property
    def length(self) -> int:
        return len(self.prompt_ids) + len(self.tokens)

    @property
    def max_length(self) -> int:
        return len(self.prompt_ids) + self.rules.max_tokens

    @property
    def position(self) -> list[int]:
        """Of the newest token, on each rotary axis."""
        return [axis + len(self.tokens) for axis in self._last_position]

    def seen(self, scores: torch.Tensor) -> torch.Tensor:
        """Which of the vocabulary has occurred. A penalised reply is asked at every token."""
        if self._seen is None:
            self._seen = torch.zeros_like(scores, dtype=torch.bool)
            self._seen[self.prompt_ids[self.prompt_ids < len(scores)]] = True
        if self.tokens:
            self._seen[self.tokens[-1]] = True
        return self._seen

    def is_finished(self, tokenizer: Any) -> bool:
        return len(self.tokens) >= self.rules.max_tokens or self.has_stopped(tokenizer)

    def has_stopped(self, tokenizer: Any) -> bool:
        return self.tokens[-1] in self.rules.end_ids or any(
            stop in tokenizer.decode(self.tokens[-last:]) for stop, last in self.rules.stops
        )

    def text(self, lm: Any) -> str:
        text: str = lm.tok_decode(self.tokens)
        for stop, _ in self.rules.stops:
            text = text.split(stop)[0] if stop else text
        return text


def append_best_tokens(replies: Sequence[Reply], logits: torch.Tensor) -> None:
    scores = logits.float()
    penalties = [reply.rules.repetition_penalty for reply in replies]
    if set(penalties) != {1.0}:
        penalty = scores.new_tensor(penalties)[:, None]
        seen = torch.stack([reply.seen(row) for reply, row in zip(replies, scores, strict=True)])
        lowered = torch.where(scores < 0, scores * penalty, scores / penalty)
        scores = torch.where(seen, lowered, scores)
    for reply, token in zip(replies, scores.argmax(-1).tolist(), strict=True):
        reply.tokens.append(token)
