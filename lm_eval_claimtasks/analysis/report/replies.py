"""A run's answer to one claim, as the page shows it."""

from collections.abc import Sequence
from typing import Any

from lm_eval_claimtasks.answers import Answers
from lm_eval_claimtasks.replies import Reply
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.thinking import drop_thinking

REPLY_BYTES = 12_000_000
_SHORTEST_REPLY = 160


def answer(record: Record, answers: Answers, limit: int) -> dict[str, Any]:
    """None stands for what there is none of."""
    draws = [_draw(reply, limit) for reply in record.replies]
    if len(draws) > 1:
        for draw, reply in zip(draws, record.replies, strict=True):
            draw["label"] = Record.from_replies(record.claim, [reply], answers).prediction
    filtered = record.replies and all(record.reply != reply.text for reply in record.replies)
    return {
        "label": record.prediction,
        "draws": draws,
        "votes": [draw["label"] for draw in draws] if len(draws) > 1 else None,
        "filtered": _shortened(record.reply, limit) if filtered else None,
    }


def reply_limit(records: Sequence[Record]) -> int:
    """The most bytes that one text may have, for all of them to fit in `REPLY_BYTES`."""
    texts = (text for r in records for reply in r.replies for text in (reply.text, reply.reasoning))
    lengths = [len(text.encode(errors="replace")) for text in texts if text]
    limit = REPLY_BYTES
    while limit > _SHORTEST_REPLY and sum(min(n, limit) for n in lengths) > REPLY_BYTES:
        limit = min(limit, max(lengths)) * 4 // 5
    return limit


def _draw(reply: Reply, limit: int) -> dict[str, Any]:
    """Thinking inside the reply joins the reasoning that came apart from it."""
    said = drop_thinking(reply.text).strip()
    before, found, after = reply.text.rpartition(said) if said else (reply.text, "", "")
    if found != said:  # Thinking in the middle stays in its place.
        before, said, after = "", reply.text, ""
    reasoning = "\n".join(filter(None, map(str.strip, (reply.reasoning or "", before, after))))
    return {
        "text": _shortened(said, limit),
        "reasoning": _shortened(reasoning, limit) or None,
        "cutOff": reply.cut_off or None,
    }


def _shortened(text: str, limit: int) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= limit:
        return text
    start, end = (
        p.decode(errors="ignore") for p in (encoded[: limit // 2], encoded[-limit // 2 :])
    )
    return f"{start}\n[… shortened; the samples file has all of it …]\n{end}"
