"""A streamed response, joined into the response that it would have been."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from lm_eval_claimtasks.files.retries import Failure, FailureKind
from lm_eval_claimtasks.harness.backends.api.finish_reasons import finish_reason_in

_TEXT_FIELDS = ("content", "refusal", "reasoning", "reasoning_content")
_RESPONSE_FIELDS = ("model", "usage", "system_fingerprint")


def is_event_stream(body: bytes) -> bool:
    """By the body, since servers that stream unasked do not all say so in Content-Type."""
    return body.lstrip().startswith((b"data:", b"event:", b"id:", b"retry:", b":"))


def events_in(body: bytes) -> Iterator[Any]:
    """The JSON of each server-sent event."""
    for line in body.splitlines():
        field, _, value = line.partition(b":")
        if field == b"data" and value.strip() not in (b"", b"[DONE]"):
            yield json.loads(value)


def joined(chunks: Iterable[Mapping[str, Any]]) -> Mapping[str, Any]:
    """Of the chat or the completions API. A chunk that holds an error is returned alone."""
    response: dict[str, Any] = {}
    texts: dict[str, list[str]] = {field: [] for field in _TEXT_FIELDS}
    logprobs: dict[str, list[Any]] = defaultdict(list)
    finish_reason = None
    for chunk in chunks:
        choice = (chunk.get("choices") or [{}])[0]
        if chunk.get("error") or chunk.get("detail") or choice.get("error"):
            return chunk
        response |= {field: chunk[field] for field in _RESPONSE_FIELDS if chunk.get(field)}
        finish_reason = finish_reason_in(choice) or finish_reason
        delta = choice.get("delta") or {"content": choice.get("text")}
        for field in _TEXT_FIELDS:
            texts[field].append(delta.get(field) or "")
        for field, entries in (choice.get("logprobs") or {}).items():
            logprobs[field] += entries or []
    if not finish_reason:
        raise Failure("the stream ended before the reply did", FailureKind.UNCERTAIN)
    message = {field: "".join(pieces) for field, pieces in texts.items()}
    choice = {"message": message, "finish_reason": finish_reason, "logprobs": dict(logprobs)}
    return response | {"choices": [choice]}
