"""Requests to an OpenAI-style chat server, through the harness backend's own payload and call.

The backend's `generate_until` encodes every image of the run up front, sends one image a request,
and scores a null or malformed response as an empty reply.
"""

import base64
import json
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

from lm_eval_claimtasks.claims import IMAGE
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.harness.markup import restore_placeholders
from lm_eval_claimtasks.harness.visuals import pictures_of
from lm_eval_claimtasks.images import Picture
from lm_eval_claimtasks.options import flag
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS

_WORTH_RETRYING = (408, 409, 425, 429)
_LONGEST_WAIT_SECONDS = 60.0
_SPARE_IMAGES = 8


class FailedReply(str):
    """Stands for a request that got no reply. It is never cached."""


class _BadResponseError(Exception):
    pass


class ChatSender:
    def __init__(self, lm: Any, tolerate_failures: bool) -> None:
        self.cut_off: list[Any] = []
        """The requests whose replies stopped at the token limit."""
        self._lm = lm
        self._tolerate_failures = tolerate_failures
        self._stopping = threading.Event()

    def send(self, requests: Sequence[Any], done: Callable[[Any, str], None]) -> None:
        most_images = max((len(pictures_of(request)) for request in requests), default=0)
        image_part = lru_cache(most_images + _SPARE_IMAGES)(_image_part)
        queue, taking = iter(requests), threading.Lock()

        def next_request() -> Any:
            with taking:
                return None if self._stopping.is_set() else next(queue, None)

        def work() -> None:
            try:
                for request in iter(next_request, None):
                    messages = _messages(request, map(image_part, pictures_of(request)))
                    if (reply := self._ask(request, messages)) is not None:
                        done(request, reply)
            except BaseException:
                self._stopping.set()
                raise

        # Leaving the pool waits for the requests in flight, which are paid for already.
        workers = max(1, self._lm._concurrent)
        with ThreadPoolExecutor(workers) as pool:
            try:
                for future in [pool.submit(work) for _ in range(workers)]:
                    future.result()
            except BaseException:
                self._stopping.set()
                raise

    def _ask(self, request: Any, messages: list[dict[str, Any]]) -> str | None:
        """None if the run was stopped meanwhile."""
        attempts = max(1, self._lm.max_retries)
        for attempt in range(1, attempts + 1):
            try:
                response = self._lm.model_call([messages], gen_kwargs=request.args[1])
                return self._reply(request, response)
            except Exception as error:  # Each backend's client raises its own kinds.
                cause, wait = _diagnose(error, attempt)
            if wait is None or attempt == attempts:
                break
            if self._stopping.wait(wait):
                return None
        if self._tolerate_failures:
            return FailedReply()
        raise ClaimTasksError(
            f"The request for {request.task_name}, {request.doc['id']} failed after {attempt} "
            f"attempt(s): {cause}. Nothing was scored. Check the server, or raise max_retries or "
            "timeout in --model_args. If the server will never answer some claims, "
            f"{flag('count_failed_as_wrong')} scores them as wrong and marks the result."
        )

    def _reply(self, request: Any, response: Any) -> str:
        try:
            choice = response["choices"][0]
            message, reason = choice["message"], choice.get("finish_reason")
            content = message.get("refusal") or message.get("content")
            if isinstance(content, list):
                content = "".join(part.get("text", "") for part in content)
        except (AttributeError, LookupError, TypeError):
            raise _BadResponseError("the response holds no reply") from None
        if reason == "length":  # With no content, the model spent its tokens on thinking.
            self.cut_off.append(request)
            content = content or ""
        if not isinstance(content, str) or reason in ("content_filter", "error", "abort"):
            raise _BadResponseError(f"null or filtered content, finish_reason {reason!s:.40}")
        if len(content) > MAX_REPLY_CHARS:
            raise _BadResponseError(f"the reply is over {MAX_REPLY_CHARS:,} characters")
        plain = {"choices": [{"index": 0, "message": {"content": content}}]}
        reply: str = self._lm.parse_generations(plain)[0]
        # JSON can carry half a surrogate pair, which would cost the whole samples file.
        return reply.encode(errors="replace").decode()


def _diagnose(error: Exception, attempt: int) -> tuple[str, float | None]:
    """The cause, and the seconds to wait if another try could help.

    The error's own text is left out, because URLs and response bodies can hold an API key.
    """
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    wait = min(2.0 ** (attempt - 1), _LONGEST_WAIT_SECONDS)
    if response is None or status is None:
        return str(error) if isinstance(error, _BadResponseError) else type(error).__name__, wait
    if status < 500 and status not in _WORTH_RETRYING:
        return f"HTTP {status}", None
    asked = response.headers.get("Retry-After", "")
    return f"HTTP {status}", min(float(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else wait


def _image_part(picture: Picture) -> dict[str, Any]:
    media_type, content = picture.encode()
    url = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    return {"type": "image_url", "image_url": {"url": url, "detail": "auto"}}


def _messages(request: Any, images: Iterator[dict[str, Any]]) -> list[dict[str, Any]]:
    """The chat, with each image where its placeholder stood."""
    messages: list[dict[str, Any]] = json.loads(request.args[0].prompt)
    for message in messages:
        texts = message["content"].split(IMAGE) if pictures_of(request) else [message["content"]]
        parts = []
        for index, text in enumerate(map(restore_placeholders, texts)):
            parts += [next(images)] if index else []
            parts += [{"type": "text", "text": text}] if text else []
        message["content"] = parts if len(texts) > 1 else restore_placeholders(texts[0])
    return messages
