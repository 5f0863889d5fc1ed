"""Why a request failed, whether that concerns every request, and what the user can do."""

import json
import re
from collections.abc import Mapping
from typing import Any

from requests import exceptions
from urllib3.exceptions import ProtocolError

from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.files.retries import Failure, FailureKind

NOT_FINISHED = "null or filtered content"

_NO_CONNECTION, _TIME_OUT = "no connection", "no answer in time"
_RUN_WIDE_STATUSES = (402, 404, 405)
_NO_CREDIT = re.compile(
    "insufficient.(quota|balance|credit)|credit balance|api usage limit|spend(ing)?.(limit|cap)"
    "|billing.hard.limit|budget.(has been )?exceeded|key limit exceeded",
    re.IGNORECASE,
)
_BUSY = re.compile("overload|rate.?limit|too many requests|unavailable|capacity", re.IGNORECASE)
_TOO_LONG = re.compile("context.(length|window|size)|too long|max(imum)?.(model.)?len", re.I)
_TOO_LARGE = re.compile("image.{0,80}(exceed|too (large|big)|size)", re.IGNORECASE)
_SETTING = re.compile(r"\b(seed|temperature|top_p|top_k|stop|reasoning_effort|service_tier)\b")


def failure_of(error: Exception, has_answered: bool) -> Failure:
    """`has_answered` says whether the server has responded to any request of this run."""
    failure = _as_failure(error, has_answered)
    if _NO_CREDIT.search(failure.cause):
        failure.kind = FailureKind.PERMANENT
    return failure


def failure_in_body(error: Any) -> Failure:
    """Some gateways answer 200, and give the real status in the body or not at all."""
    code = str(error.get("code") or error.get("status")) if isinstance(error, Mapping) else ""
    said = json.dumps(error, ensure_ascii=False, default=str)
    if re.fullmatch(r"[45]\d\d", code):
        return Failure.of_response(int(code), {}, said)
    kind = FailureKind.TRANSIENT if _BUSY.search(said) else FailureKind.UNCERTAIN
    return Failure(f"the response holds no reply: {said}", kind)


def concerns_every_request(failure: Failure) -> bool:
    return (
        failure.status in _RUN_WIDE_STATUSES
        or failure.cause.startswith(_NO_CONNECTION)
        or bool(_NO_CREDIT.search(failure.cause))
        or _is_about_the_key(failure)
    )


def advice_for(failure: Failure) -> str:
    cause, status = failure.cause, failure.status
    if status == 402 or _NO_CREDIT.search(cause):
        return "The account is out of credit, or has reached its spend limit."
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
    if cause.startswith(NOT_FINISHED):
        return "The server did not finish its reply. Check its log, or the provider's filters."
    if status == 429:
        return "Lower `num_concurrent` in --model_args, or run it again once the limit is lifted."
    if status == 413 or _TOO_LARGE.search(cause):
        return f"Shrink the images, which marks the result: {flag('max_image_side', '2048')}."
    if _TOO_LONG.search(cause):
        return "Give the server a longer context, or lower --gen_kwargs max_gen_toks=N."
    if failure.kind is FailureKind.TRANSIENT:
        return "Run it again once the server has recovered."
    if status == 500:
        return "The server answers other requests, and keeps failing on this one."
    return _advice_for_a_refusal(cause) if status else "Check the server."


def _advice_for_a_refusal(cause: str) -> str:
    if "max_tokens" in cause or "max_completion_tokens" in cause:
        return "Give a token limit that the model allows, as --gen_kwargs max_gen_toks=N."
    if "logprobs" in cause:
        return (
            "If the server allows fewer alternatives, add --gen_kwargs top_logprobs=5. If it has "
            "no logprobs, take that setting out: `repeats` gives probabilities too."
        )
    if setting := _SETTING.search(cause):
        return f"To leave that setting out: --gen_kwargs {setting[0]}=None."
    return "The server refuses this request as it stands."


def _as_failure(error: Exception, has_answered: bool) -> Failure:
    if isinstance(error, Failure):
        return error
    # The text of a `requests` error is never used: it quotes the URL, which can hold an API key.
    response = getattr(error, "response", None)
    if response is not None and (status := getattr(error, "status_code", response.status_code)):
        # litellm's response may be an empty stand-in, with the status and message on the error.
        summary = response.reason if isinstance(error, exceptions.HTTPError) else str(error)
        return Failure.of_response(status, response.headers, response.text or summary or "")
    name = type(error).__name__
    if isinstance(error, exceptions.ReadTimeout):
        return Failure(f"{_TIME_OUT} ({name})", FailureKind.UNCERTAIN)
    if isinstance(error, exceptions.RequestException):
        is_right_address = has_answered or _was_connected(error)
        kind = FailureKind.TRANSIENT if is_right_address else FailureKind.PERMANENT
        return Failure(f"{_NO_CONNECTION} ({name})", kind)
    return Failure(f"{name}: {error}", FailureKind.UNCERTAIN)


def _was_connected(error: exceptions.RequestException) -> bool:
    """Whether a server took the connection and then dropped it."""
    return any(isinstance(cause, ProtocolError) for cause in error.args)


def _is_about_the_key(failure: Failure) -> bool:
    if failure.status == 403:  # Some gateways refuse a single prompt with it.
        return not re.search("moderat|flagged", failure.cause, re.IGNORECASE)
    is_named = failure.status == 400 and re.search("api.key", failure.cause, re.IGNORECASE)
    return failure.status in (401, 407) or bool(is_named)
