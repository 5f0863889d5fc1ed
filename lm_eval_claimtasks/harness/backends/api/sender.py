"""Send requests from several threads, with retries. An error or Ctrl-C stops all the threads."""

import threading
import time
from collections.abc import Callable, Sequence

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.files.http_session import Session
from lm_eval_claimtasks.files.retries import Failure, FailureKind, with_retries
from lm_eval_claimtasks.harness.backends.api.chat_messages import Messages
from lm_eval_claimtasks.harness.backends.api.chat_queue import ChatQueue, Conversation
from lm_eval_claimtasks.harness.backends.api.failures import advice_for, concerns_every_request
from lm_eval_claimtasks.harness.backends.api.server_errors import MOST_STUCK, ServerErrors
from lm_eval_claimtasks.harness.backends.base import Done
from lm_eval_claimtasks.harness.requests.request import Request

_GRACE_SECONDS = 2

Post = Callable[[Session, Request, Messages | None], Reply]


class _StoppedError(Exception):
    """The run stopped while this worker waited to try again."""


class Sender:
    """Each worker takes a request, and sends it and then its follow-up.

    A worker must hold one of `concurrent` slots. One that waits after an HTTP 500 lends its slot
    to a spare worker, whose requests show whether the server or that one request is at fault.
    """

    def __init__(
        self,
        requests: Sequence[Request],
        post: Post,
        address: str,
        concurrent: int,
        tries: int | None,
        tolerates_failures: bool,
    ) -> None:
        """`tries` is the user's limit. With None, an outage is waited out."""
        self._post, self._address, self._tries = post, address, tries
        self._tolerates_failures = tolerates_failures
        self._workers = concurrent + MOST_STUCK
        self._queue = ChatQueue(requests, self._workers)
        self._slots = threading.Semaphore(concurrent)
        self._server_errors = ServerErrors()
        self._stopping = threading.Event()
        self._errors: list[BaseException] = []

    def send(self, done: Done) -> None:
        # Events, since Ctrl-C during `Thread.join` marks a running thread as ended.
        finished = [threading.Event() for _ in range(self._workers)]
        try:
            for event in finished:
                # Daemons, so that a hung server cannot keep the process alive.
                threading.Thread(target=self._work, args=(done, event), daemon=True).start()
            # Wait even after a worker's error, since the requests in flight are paid for.
            for event in finished:
                event.wait()
        finally:
            self._stop()
            deadline = time.monotonic() + _GRACE_SECONDS
            for event in finished:
                event.wait(deadline - time.monotonic())
        if self._errors:
            raise self._errors[0]

    def _stop(self) -> None:
        self._stopping.set()
        self._queue.close()

    def _work(self, done: Done, finished: threading.Event) -> None:
        with self._slots, Session() as session:
            try:
                while conversation := self._queue.take():
                    self._converse(session, conversation, done)
            except _StoppedError:
                pass
            except BaseException as error:
                self._errors.append(error)
                self._stop()
        finished.set()

    def _converse(self, session: Session, conversation: Conversation, done: Done) -> None:
        request: Request | None = conversation.first
        while request and not self._stopping.is_set():
            reply = self._ask(session, request, conversation.messages(request))
            self._queue.release(request)
            request = done(request, reply)

    def _ask(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        try:
            return with_retries(
                lambda: self._try_once(session, request, chat),
                self._address,
                self._tries,
                lambda seconds: self._wait(seconds, self._server_errors.is_stuck(request)),
            )
        except Failure as failure:
            self._server_errors.note_given_up(request)
            return self._give_up(request, failure)

    def _try_once(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        sent_at = time.monotonic()
        try:
            reply = self._post(session, request, chat)
        except Failure as failure:
            if failure.status == 500 and self._tries is None:
                self._server_errors.note_500(request)
                self._queue.release(request)  # The spare workers need other requests to send.
                if self._server_errors.is_to_blame(request):
                    failure.kind = FailureKind.PERMANENT
            raise
        self._server_errors.note_answered(request, sent_at)
        return reply

    def _wait(self, seconds: float, lends_slot: bool) -> None:
        if lends_slot:
            self._slots.release()
        self._stopping.wait(seconds)
        if lends_slot:
            self._slots.acquire()
        if self._stopping.is_set():
            raise _StoppedError

    def _give_up(self, request: Request, failure: Failure) -> Reply:
        is_outage = failure.kind is FailureKind.TRANSIENT and self._tries is None
        is_only_this_request = not (is_outage or concerns_every_request(failure))
        if self._tolerates_failures and is_only_this_request:
            return Reply("", FAILED)
        tries = f" {failure.tries} times" if failure.tries > 1 else ""
        advice = f"{advice_for(failure)} Nothing was scored."
        if is_only_this_request and self._server_errors.has_answered:
            advice += (
                f" If the server will never answer a few claims, {flag('count_failed_as_wrong')} "
                "scores them as wrong and marks the result."
            )
        raise ClaimTasksError(
            f"The request to {self._address} for {request.task_name}, {request.doc['id']} "
            f"failed{tries}: {failure}\n{advice}"
        )
