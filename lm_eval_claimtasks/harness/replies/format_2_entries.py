"""Reading the entries that version 0.2.0 saved, which have no format number."""

import re
from dataclasses import replace

from lm_eval_claimtasks.core.asked import Asked
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.api.finish_reasons import cut_off_at, is_real_reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.requests.request import Request

_SENT_TEMPERATURE_1 = re.compile(r"(ft:|openai/)?(o\d|gpt-5)\b(?!.*-chat)")


def checked(reply: Reply, decoding: Decoding) -> Reply | None:
    """None if it must be asked for again.

    Older versions saved some server errors as replies, missed some cut-off replies, kept no
    probabilities, and did not pass `detail` to the image.
    """
    if decoding.logprobs or "detail" in decoding.other:
        return None
    reply = cut_off_at(decoding.limit, reply)
    return reply if is_real_reply(reply) else None


def was_sent_at_temperature_1(backend: Backend, decoding: Decoding) -> bool:
    """Older versions replaced the default temperature for OpenAI's reasoning models."""
    if not _SENT_TEMPERATURE_1.match(backend.model_name):
        return False
    from lm_eval.models.openai_completions import OpenAIChatCompletion

    return (
        isinstance(backend.lm, OpenAIChatCompletion)
        and decoding.other.get("reasoning_effort") != "none"
        and not decoding.is_sampled
        and "temperature" not in decoding.chosen
    )


def key_at_temperature_1(asked: Asked, request: Request) -> str:
    sampled = replace(asked, decoding=replace(asked.decoding, temperature=1.0))
    return sampled.reply_key(request.prompt, request.image_keys, request.draw)
