"""A server's response as a reply, or as a failure with its cure."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from requests import exceptions

from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.core.reply import LENGTH, STOP, Reply, Usage
from lm_eval_claimtasks.files.retries import Failure, Outlook
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS

_FINISH_REASONS = {
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), LENGTH),
    **dict.fromkeys(("end_turn", "stop_sequence", "eos"), STOP),
}
_NO_CREDIT = re.compile("insufficient_quota|credit balance", re.IGNORECASE)
_TOO_LONG = re.compile("context.(length|window|size)|too long|max(imum)?.(model.)?len", re.I)
_TOO_LARGE = re.compile("image.{0,80}(exceed|too (large|big)|size)", re.IGNORECASE)
_SETTING = re.compile(r"\b(seed|temperature|top_p|top_k|stop|reasoning_effort)\b")
_NO_CONNECTION, _TIME_OUT = "no connection", "no answer in time"
_RUN_WIDE_STATUSES = (402, 404, 405)


def read_reply(response: Any, parse_generations: Callable[[Any], list[Any]]) -> Reply:
    if isinstance(response, Mapping) and response.get("error") and not response.get("choices"):
        raise _failure_in_body(response["error"])
    try:
        text, reasoning, reason = _parts(response, parse_generations)
        reason = reason and _FINISH_REASONS.get(reason.lower(), reason.lower())
        usage = _usage(response.get("usage") or {})
    except (AttributeError, LookupError, TypeError):
        said = json.dumps(response, default=str)
        raise Failure(f"the response holds no reply: {said:.300}", Outlook.DOUBTFUL) from None
    if text is None and (reason == LENGTH or reasoning):  # It spent its tokens on thinking.
        text = ""
    if not isinstance(text, str) or reason in ("content_filter", "error", "abort"):
        raise Failure(f"null or filtered content, finish_reason {reason!s:.40}", Outlook.DOUBTFUL)
    if len(text) + len(reasoning) > MAX_REPLY_CHARS:
        raise Failure(f"the reply is over {MAX_REPLY_CHARS:,} characters", Outlook.DOUBTFUL)
    model = response.get("model")
    return Reply(
        _whole_characters(text),
        reason,
        usage,
        _whole_characters(reasoning) or None,
        served_model=model if model and isinstance(model, str) else None,
    )


def failure_of(error: Exception, has_answered: bool) -> Failure:
    if isinstance(error, Failure):
        return error
    response = getattr(error, "response", None)
    if response is not None and (status := getattr(error, "status_code", response.status_code)):
        failure = Failure.of_response(status, response.headers, response.text or str(error))
        if _NO_CREDIT.search(failure.cause):
            failure.outlook = Outlook.LASTING
        return failure
    # By type alone: a client's own text quotes the URL, which can hold an API key.
    kind = type(error).__name__
    if isinstance(error, exceptions.ReadTimeout):
        return Failure(f"{_TIME_OUT} ({kind})", Outlook.DOUBTFUL)
    if isinstance(error, exceptions.RequestException):
        # A server that took the connection and then dropped it is there.
        is_there = has_answered or "Connection aborted" in str(error) or "Chunked" in kind
        return Failure(
            f"{_NO_CONNECTION} ({kind})", Outlook.PASSING if is_there else Outlook.LASTING
        )
    return Failure(f"{kind}: {error!s:.300}", Outlook.DOUBTFUL)


def concerns_every_request(failure: Failure) -> bool:
    return (
        failure.status in _RUN_WIDE_STATUSES
        or failure.cause.startswith(_NO_CONNECTION)
        or bool(_NO_CREDIT.search(failure.cause))
        or _is_about_the_key(failure)
    )


def cure(failure: Failure) -> str:
    cause, status = failure.cause, failure.status
    if status == 402 or _NO_CREDIT.search(cause):
        return "The account is out of credit."
    if _is_about_the_key(failure):
        return "Check the API key (OPENAI_API_KEY for most backends), and its access to this model."
    if status in (404, 405):
        return (
            "Check `model` and `base_url` in --model_args; a chat API's ends in /chat/completions."
        )
    if cause.startswith(_NO_CONNECTION):
        return "Check `base_url` in --model_args, and that the server is running."
    if cause.startswith(_TIME_OUT):
        return "Raise `timeout` in --model_args, or lower `num_concurrent`."
    if status == 429:
        return "Lower `num_concurrent` in --model_args, or run it again once the limit is lifted."
    if status == 413 or _TOO_LARGE.search(cause):
        return f"Shrink the images, which marks the result: {flag('max_image_side', '2048')}."
    if _TOO_LONG.search(cause):
        return "Give the server a longer context, or lower --gen_kwargs max_gen_toks=N."
    if failure.outlook is Outlook.PASSING:
        return "Run it again once the server is well."
    if status == 500:
        return "The server answers other requests, and keeps failing on this one."
    if status and "max_completion_tokens" in cause:
        return "Name the token limit as the server does, in --gen_kwargs."
    if status and (setting := _SETTING.search(cause)):
        return f"To leave that setting out: --gen_kwargs {setting[0]}=None."
    return "The server refuses this request as it stands." if status else "Check the server."


def _is_about_the_key(failure: Failure) -> bool:
    if failure.status == 403:  # Some gateways refuse a single prompt with it.
        return not re.search("moderat|flagged", failure.cause, re.IGNORECASE)
    is_named = failure.status == 400 and re.search("api.key", failure.cause, re.IGNORECASE)
    return failure.status in (401, 407) or bool(is_named)


def _parts(response: Any, parse: Callable[[Any], list[Any]]) -> tuple[Any, str, Any]:
    """The text, the reasoning and the finish reason."""
    if "choices" in response:
        choice = response["choices"][0]
        message, reason = (
            choice.get("message") or {"content": choice["text"]},
            choice.get("finish_reason"),
        )
    elif "stop_reason" in response:  # Anthropic's own format.
        message, reason = response, response["stop_reason"]
    else:
        return parse(response)[0], "", None
    text = message.get("refusal") or message.get("content")
    thoughts = [message.get("reasoning") or message.get("reasoning_content")]
    if isinstance(text, list):
        thoughts += [part.get("thinking") for part in text]
        text = "".join(part.get("text", "") for part in text)
    return text, "".join(filter(None, map(_plain_text, thoughts))), reason


def _plain_text(thought: Any) -> str:
    if isinstance(thought, list):
        return "".join(part.get("text", "") for part in thought)
    return thought if isinstance(thought, str) else ""


def _usage(counts: Mapping[str, Any]) -> Usage | None:
    prompt = counts.get("prompt_tokens", counts.get("input_tokens"))
    completion = counts.get("completion_tokens", counts.get("output_tokens"))
    if not (isinstance(prompt, int) and isinstance(completion, int)):
        return None
    # Gemini bills its thinking, and counts it in the total alone.
    return Usage(prompt, max(completion, (counts.get("total_tokens") or 0) - prompt))


def _failure_in_body(error: Any) -> Failure:
    """Some gateways answer 200, and give the real status here."""
    code = str(error.get("code") or error.get("status")) if isinstance(error, Mapping) else ""
    said = json.dumps(error, ensure_ascii=False)
    if re.fullmatch(r"[45]\d\d", code):
        return Failure.of_response(int(code), {}, said)
    is_busy = re.search("overload|rate.?limit|unavailable|capacity", said, re.IGNORECASE)
    outlook = Outlook.PASSING if is_busy else Outlook.DOUBTFUL
    return Failure(f"the response holds no reply: {said:.300}", outlook)


def _whole_characters(text: str) -> str:
    """JSON can carry half a surrogate pair, which would cost the whole samples file."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
