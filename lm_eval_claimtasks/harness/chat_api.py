"""Requests to an OpenAI-style chat server, through the harness backend's own payload.

The backend's `generate_until` encodes every image of the run up front, sends one image a request,
and scores a null or malformed response as an empty reply.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

from requests import Session

from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.harness.chat_queue import ChatQueue, Messages
from lm_eval_claimtasks.harness.redaction import without_secrets
from lm_eval_claimtasks.options import flag
from lm_eval_claimtasks.scoring.thinking import MAX_REPLY_CHARS

_WORTH_RETRYING = (408, 409, 425, 429)
_LONGEST_WAIT_SECONDS = 60.0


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
        self._has_stock_call = type(lm).model_call.__qualname__ == "TemplateAPI.model_call"

    def check(self, task: str, chat_template: bool) -> None:
        if not chat_template:
            raise ClaimTasksError(f"{task}: a chat API needs --apply_chat_template. Add it.")
        if self._lm.tokenized_requests:
            raise ClaimTasksError(f"{task}: take tokenized_requests out of --model_args.")
        # Reading the header raises the backend's own error if it has no API key.
        if self._has_stock_call and not (self._lm.header and self._lm.base_url):
            raise ClaimTasksError(f"{task}: give the server's base_url in --model_args.")

    def send(self, requests: Sequence[Any], done: Callable[[Any, str], None]) -> None:
        def work() -> None:
            try:
                with Session() as session:
                    while not self._stopping.is_set() and (taken := queue.take()):
                        if (reply := self._ask(session, *taken)) is not None:
                            done(taken[0], reply)
            except BaseException:
                self._stopping.set()
                raise

        # Leaving the pool waits for the requests in flight, which are paid for already.
        workers = max(1, self._lm._concurrent)
        with ChatQueue(requests) as queue, ThreadPoolExecutor(workers) as pool:
            try:
                for future in [pool.submit(work) for _ in range(workers)]:
                    future.result()
            except BaseException:
                self._stopping.set()
                raise

    def _ask(self, session: Session, request: Any, messages: Messages) -> str | None:
        """None if the run was stopped meanwhile."""
        attempts = max(1, self._lm.max_retries)
        for attempt in range(1, attempts + 1):
            try:
                return self._reply(request, self._post(session, messages, request.args[1]))
            except Exception as error:  # Each backend's client raises its own kinds.
                cause, wait = self._diagnose(error, attempt)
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

    def _post(self, session: Session, messages: Messages, gen_kwargs: dict[str, Any]) -> Any:
        lm = self._lm
        if not self._has_stock_call:
            return lm.model_call([messages], gen_kwargs=gen_kwargs)
        # The stock call, but with one TLS handshake a worker. Plain connections cost nothing to
        # open, and simple servers stall for 40 ms a reply on one that is kept.
        if lm.base_url.startswith("http:"):
            session.close()
        settings = {"gen_kwargs": deepcopy(gen_kwargs), "seed": lm._seed, "eos": lm._eos_string}
        payload = lm._create_payload(messages, generate=True, **settings)
        if payload.get("stop") == []:  # `transformers serve` fails on an empty list.
            del payload["stop"]
        response = session.post(
            lm.base_url,
            json=payload,
            headers=lm.header,
            verify=lm.verify_certificate,
            timeout=lm.timeout,
        )
        response.raise_for_status()
        return response.json()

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

    def _diagnose(self, error: Exception, attempt: int) -> tuple[str, float | None]:
        """The cause, and the seconds to wait if another try could help."""
        response = getattr(error, "response", None)
        status = getattr(response, "status_code", None)
        wait = min(2.0 ** (attempt - 1), _LONGEST_WAIT_SECONDS)
        if response is None or status is None:
            # A client's own text quotes the URL, which can hold an API key.
            return str(error) if isinstance(error, _BadResponseError) else type(
                error
            ).__name__, wait
        keys = {f"{n}_header": v.removeprefix("Bearer ") for n, v in self._lm.header.items()}
        said = without_secrets(response.text, {**keys, "url": self._lm.base_url})
        cause = f"HTTP {status} {' '.join(said.split()):.300}"
        if status < 500 and status not in _WORTH_RETRYING:
            return cause, None
        asked = response.headers.get("Retry-After", "")
        return cause, min(float(asked), _LONGEST_WAIT_SECONDS) if asked.isdecimal() else wait
