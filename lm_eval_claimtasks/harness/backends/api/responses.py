"""Read a server's response. Anything but a finished or cut-off reply is a failure."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from lm_eval_claimtasks.core.reply import LENGTH, Reply, Usage
from lm_eval_claimtasks.files.retries import Failure, FailureKind
from lm_eval_claimtasks.harness.backends.api.failures import NOT_FINISHED, failure_in_body
from lm_eval_claimtasks.harness.backends.api.finish_reasons import FINISH_REASONS, finish_reason_in
from lm_eval_claimtasks.harness.backends.api.response_tokens import tokens_in
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS

ParseGenerations = Callable[[Any], list[Any]]


class _Generation(NamedTuple):
    """As the server gave it."""

    text: Any
    finish_reason: Any = None
    reasoning: str = ""
    logprobs: Any = None


def read_reply(response: Any, parse: ParseGenerations, needs_finish_reason: bool) -> Reply:
    """`parse` is the harness model's own, for formats that we do not know.

    Simple servers never give a finish reason. From one that does, a response without is a failure.
    """
    try:
        if error := _error_in(response):
            raise failure_in_body(error)
        generation = _generation_in(response, parse)
        counts, model = response.get("usage") or {}, response.get("model")
        usage = _usage(counts)
    except (AttributeError, LookupError, TypeError):
        raise failure_in_body(response) from None
    text, reasoning = generation.text, generation.reasoning
    reason = FINISH_REASONS.get(str(generation.finish_reason).lower())
    if text is None and (reason == LENGTH or reasoning):  # It spent its tokens on thinking.
        text = ""
    if generation.finish_reason or needs_finish_reason:
        is_reply = isinstance(text, str) and reason is not None
    else:
        is_reply = isinstance(text, str) and text.strip() != ""
    if not is_reply:
        raise Failure(
            f"{NOT_FINISHED}, finish_reason {generation.finish_reason}", FailureKind.UNCERTAIN
        )
    if len(text) + len(reasoning) > MAX_REPLY_CHARS:
        raise Failure(f"the reply is over {MAX_REPLY_CHARS:,} characters", FailureKind.UNCERTAIN)
    return Reply(
        text=_whole_characters(text),
        finish_reason=reason,
        usage=usage,
        reasoning=_whole_characters(reasoning) or None,
        served_model=model if model and isinstance(model, str) else None,
        tokens=tokens_in(generation.logprobs, text),
    )


def _error_in(response: Mapping[str, Any]) -> Any:
    """An error may stand in place of the choices, beside them, or inside one."""
    if not response.get("choices"):
        return response.get("error") or response.get("detail")
    choice = response["choices"][0]
    message = choice.get("message") or {}
    return response.get("error") or choice.get("error") or message.get("error")


def _generation_in(response: Mapping[str, Any], parse: ParseGenerations) -> _Generation:
    if "choices" in response:
        choice = response["choices"][0]
        text, reasoning = _texts_of(choice.get("message") or {"content": choice["text"]})
        return _Generation(text, finish_reason_in(choice), reasoning, choice.get("logprobs"))
    if "stop_reason" in response:  # Anthropic's own format.
        text, reasoning = _texts_of(response)
        return _Generation(text, response["stop_reason"], reasoning)
    if "meta_info" in response:  # SGLang's own format.
        return _Generation(response["text"], response["meta_info"]["finish_reason"]["type"])
    if text := parse(response)[0]:
        return _Generation(text)
    raise failure_in_body(response)  # The chat models' parser gives "" for whatever it cannot read.


def _texts_of(message: Mapping[str, Any]) -> tuple[Any, str]:
    """The text and the reasoning."""
    text = message.get("refusal") or message.get("content")
    thoughts = [message.get("reasoning") or message.get("reasoning_content")]
    if isinstance(text, list):
        thoughts += [part.get("thinking") for part in text]
        text = _plain_text(text)
    return text, "".join(_plain_text(thought) for thought in thoughts)


def _plain_text(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else ""


def _usage(counts: Mapping[str, Any]) -> Usage | None:
    prompt = counts.get("prompt_tokens", counts.get("input_tokens"))
    completion = counts.get("completion_tokens", counts.get("output_tokens"))
    if not (isinstance(prompt, int) and isinstance(completion, int)):
        return None
    if not (prompt or completion):  # litellm fills in zeros for a server that gave no counts.
        return None
    details = counts.get("prompt_tokens_details") or {}
    cached = details.get("cached_tokens") or counts.get("cache_read_input_tokens") or 0
    written = details.get("cache_write_tokens") or counts.get("cache_creation_input_tokens") or 0
    if "prompt_tokens" not in counts:  # Anthropic's `input_tokens` leaves both out.
        prompt += cached + written
    # Gemini bills its thinking, and counts it in the total alone.
    completion = max(completion, (counts.get("total_tokens") or 0) - prompt)
    return Usage(prompt, completion, cached, written)


def _whole_characters(text: str) -> str:
    """JSON can carry half a surrogate pair, on which writing the samples file would fail."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
