"""A run's answer to one claim, as the page shows it."""

from collections.abc import Sequence
from typing import Any

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.thinking import drop_thinking

REPLY_BYTES = 12_000_000
_SHORTEST_REPLY = 160


def answer(record: Record, answers: Answers, limit: int) -> dict[str, Any]:
    """None stands for what there is none of."""
    replies = _replies(record)
    draws = [_draw(reply, limit) for reply in replies]
    if len(draws) > 1:
        for draw, reply in zip(draws, replies, strict=True):
            draw["label"] = Record.from_replies(record.claim, [reply], answers).prediction
    filtered = replies and all(record.reply != reply.text for reply in replies)
    return {
        "label": record.prediction,
        "draws": draws,
        "votes": record.votes if len(record.votes) > 1 else None,
        "filtered": _shortened(record.reply, limit) if filtered else None,
    }


def reply_limit(records: Sequence[Record]) -> int:
    """The most bytes that one text may have, for all of them to fit in `REPLY_BYTES`."""
    texts = (
        text for r in records for reply in _replies(r) for text in (reply.text, reply.reasoning)
    )
    lengths = [len(text.encode(errors="replace")) for text in texts if text]
    limit = REPLY_BYTES
    while limit > _SHORTEST_REPLY and sum(min(n, limit) for n in lengths) > REPLY_BYTES:
        limit = min(limit, max(lengths)) * 4 // 5
    return limit


def _replies(record: Record) -> Sequence[Reply]:
    """A predictions file has no draws, and may have an explanation."""
    return record.replies or ([Reply(record.reply)] if record.reply else [])


def _draw(reply: Reply, limit: int) -> dict[str, Any]:
    """Thinking inside the reply joins the reasoning that came apart from it."""
    said = drop_thinking(reply.text).strip()
    before, found, after = reply.text.rpartition(said) if said else (reply.text, "", "")
    if found != said:  # Thinking in the middle stays in its place.
        before, said, after = "", reply.text, ""
    reasoning = "\n".join(filter(None, map(str.strip, (reply.reasoning or "", before, after))))
    known = {
        "reasoning": _shortened(reasoning, limit),
        "cutOff": reply.cut_off,
        "failed": reply.finish_reason == FAILED,
    }
    return {"text": _shortened(said, limit), **{key: known[key] for key in known if known[key]}}


def _shortened(text: str, limit: int) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= limit:
        return text
    start, end = (
        p.decode(errors="ignore") for p in (encoded[: limit // 2], encoded[-limit // 2 :])
    )
    return f"{start}\n[… shortened; the samples file has all of it …]\n{end}"
