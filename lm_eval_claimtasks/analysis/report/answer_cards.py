"""A run's answer to one claim, as the page shows it."""

from collections.abc import Sequence
from typing import Any

from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.thinking import drop_thinking

REPLY_BYTES = 12_000_000
_SHORTEST_REPLY = 160


def answer_card(record: Record, limit: int) -> dict[str, Any]:
    """The answer as the run recorded it. Unused keys are left out, to keep the page small."""
    replies = _replies(record)
    card: dict[str, Any] = {
        "label": record.prediction,
        "draws": [_turn(reply, limit) for reply in replies],
    }
    if record.label_source:
        card["source"] = record.label_source
    if record.probabilities:
        by_probability = sorted(record.probabilities.items(), key=lambda item: -item[1])
        card["probabilities"] = [(label, round(value, 6)) for label, value in by_probability]
    if len(record.votes) > 1:
        card["votes"] = record.votes
    if replies and all(record.reply != reply.text for reply in replies):
        card["filtered"] = _shortened(record.reply, limit)
    return card


def reply_limit(records: Sequence[Record]) -> int:
    """The most bytes that one text may have, for all of them to fit in `REPLY_BYTES`."""
    turns = [turn for record in records for reply in _replies(record) for turn in reply.turns]
    texts = [text for turn in turns for text in (turn.text, turn.reasoning) if text]
    lengths = [len(text.encode(errors="replace")) for text in texts]
    limit = REPLY_BYTES
    while limit > _SHORTEST_REPLY and sum(min(length, limit) for length in lengths) > REPLY_BYTES:
        limit = min(limit, max(lengths)) * 4 // 5
    return limit


def _replies(record: Record) -> Sequence[Reply]:
    if record.replies or not record.reply:
        return record.replies
    return [Reply(record.reply)]  # The reasoning or explanation in a predictions file.


def _turn(reply: Reply, limit: int) -> dict[str, Any]:
    text, reasoning = _text_and_reasoning(reply)
    turn: dict[str, Any] = {"text": _shortened(text, limit)}
    if reasoning:
        turn["reasoning"] = _shortened(reasoning, limit)
    if reply.cut_off:
        turn["cutOff"] = True
    if reply.finish_reason == FAILED:
        turn["failed"] = True
    if reply.follow_up:
        turn["followUp"] = _turn(reply.follow_up, limit)
    return turn


def _text_and_reasoning(reply: Reply) -> tuple[str, str]:
    """Thinking before or after the answer joins the reasoning that the backend returned apart."""
    text = drop_thinking(reply.text).strip()
    if not text:
        thinking = [reply.text]
    elif text in reply.text:
        before, _, after = reply.text.rpartition(text)
        thinking = [before, after]
    else:  # Thinking in the middle of the answer stays in its place.
        text, thinking = reply.text, []
    parts = [part.strip() for part in (reply.reasoning or "", *thinking)]
    return text, "\n".join(part for part in parts if part)


def _shortened(text: str, limit: int) -> str:
    encoded = text.encode(errors="replace")
    if len(encoded) <= limit:
        return text
    start = encoded[: limit // 2].decode(errors="ignore")
    end = encoded[-limit // 2 :].decode(errors="ignore")
    return f"{start}\n[… shortened; the samples file has all of it …]\n{end}"
