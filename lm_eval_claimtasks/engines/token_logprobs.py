"""Turn a reply's token ids and log-probabilities into `Token`s."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, overload

from more_itertools import ilen, longest_common_prefix

from lm_eval_claimtasks.core.reply import Token


@dataclass(frozen=True)
class Logprobs:
    """Lists or NumPy arrays, with one entry for each generated token."""

    chosen: Any
    top_ids: Any
    top_logprobs: Any


def decode_tokens(tokenizer: Any, ids: Sequence[int], logprobs: Logprobs) -> list[Token]:
    """The tokens' texts join up to the decoded reply, without its special tokens."""
    vocabulary = _vocabulary_of(tokenizer)
    text = tokenizer.decode(ids, skip_special_tokens=True)
    tokens, start = [], 0
    for step, token_id in enumerate(ids):
        end = start + len(vocabulary[token_id])
        if text[start:end] != vocabulary[token_id]:
            # The token is part of a character, or the tokenizer has tidied a space away.
            so_far = tokenizer.decode(ids[: step + 1], skip_special_tokens=True)
            end = max(start, ilen(longest_common_prefix([so_far, text])))
        alternatives = _Alternatives(vocabulary, logprobs, step)
        tokens.append(Token(text[start:end], float(logprobs.chosen[step]), alternatives))
        start = end
    return tokens


def tokens_within(tokens: Sequence[Token], text: str) -> list[Token]:
    """Those that spell `text`, without the reasoning before it or the stop sequence after it."""
    whole = "".join(token.text for token in tokens)
    first = 0 if whole.startswith(text) else whole.rfind(text)
    if first < 0:
        return list(tokens)
    last = first + len(text)
    kept, start = [], 0
    for token in tokens:
        end = start + len(token.text)
        if first <= start < last and end <= last:
            kept.append(token)
        elif start < last and end > first:
            kept.append(replace(token, text=whole[max(start, first) : min(end, last)]))
        start = end
    return kept


class _Vocabulary(dict[int, str]):
    """Each token's text in the middle of a reply, decoded when it is first needed."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        # Decoded alone, a SentencePiece token would lose its leading space.
        self._before = tokenizer.encode("a", add_special_tokens=False)
        self._start = len(tokenizer.decode(self._before))

    def __missing__(self, token_id: int) -> str:
        text: str = self._tokenizer.decode([*self._before, token_id], skip_special_tokens=True)
        self[token_id] = text[self._start :]
        return self[token_id]


_vocabulary_of = lru_cache(maxsize=1)(_Vocabulary)


class _Alternatives(Sequence[tuple[str, float]]):
    """One step's likeliest tokens. Few steps are ever read, so they are decoded on demand."""

    def __init__(self, vocabulary: _Vocabulary, logprobs: Logprobs, step: int) -> None:
        self._vocabulary, self._logprobs, self._step = vocabulary, logprobs, step

    def __len__(self) -> int:
        return len(self._logprobs.top_ids[self._step])

    @overload
    def __getitem__(self, index: int) -> tuple[str, float]: ...
    @overload
    def __getitem__(self, index: slice) -> list[tuple[str, float]]: ...
    def __getitem__(self, index: int | slice) -> tuple[str, float] | list[tuple[str, float]]:
        if isinstance(index, slice):
            return list(self)[index]
        token_id = int(self._logprobs.top_ids[self._step][index])
        return self._vocabulary[token_id], float(self._logprobs.top_logprobs[self._step][index])
