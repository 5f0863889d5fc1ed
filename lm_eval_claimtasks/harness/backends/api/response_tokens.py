"""A response's `logprobs` as the tokens of its reply."""

import codecs
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_claimtasks.core.reply import Token


def tokens_in(logprobs: Any, text: str) -> list[Token] | None:
    """None if the server gave no logprobs, or none that can be read."""
    if not logprobs:
        return None
    try:
        if "content" in logprobs:
            tokens = _chat_tokens(logprobs["content"])
        else:
            tokens = _completion_tokens(logprobs)
    except (AttributeError, LookupError, TypeError, ValueError):
        return None
    return _tokens_of(text, tokens)


def _chat_tokens(entries: Sequence[Mapping[str, Any]]) -> list[Token]:
    # Where a character is split between tokens, only their bytes join up to it.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    tokens = []
    for entry in entries:
        text = decoder.decode(bytes(entry["bytes"])) if entry.get("bytes") else entry["token"]
        top = [(each["token"], float(each["logprob"])) for each in entry.get("top_logprobs") or ()]
        tokens.append(Token(text, float(entry["logprob"]), top))
    return tokens


def _completion_tokens(logprobs: Mapping[str, Any]) -> list[Token]:
    columns = logprobs["tokens"], logprobs["token_logprobs"], logprobs["top_logprobs"]
    return [
        Token(text, float(logprob), list(top.items()))
        for text, logprob, top in zip(*columns, strict=True)
    ]


def _tokens_of(text: str, tokens: list[Token]) -> list[Token]:
    """vLLM also lists the reasoning that it reports apart, and the token that ends the turn."""
    start = "".join(token.text for token in tokens).rfind(text)
    if start < 0:
        return tokens
    kept, position = [], 0
    for token in tokens:
        end = position + len(token.text)
        if end > start and position < start + len(text):
            kept.append(token)
        position = end
    return kept
