"""Requests to a server from several threads: patient with the server, and quick to stop."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from requests import Session

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.files.retries import Failure, Outlook, patiently
from lm_eval_claimtasks.harness.backends.api.chat_queue import ChatQueue, Messages
from lm_eval_claimtasks.harness.backends.api.responses import concerns_every_request, cure
from lm_eval_claimtasks.harness.backends.base import Done
from lm_eval_claimtasks.harness.requests.request import Request

_GRACE_SECONDS = 2
# They go on while others wait after a 500, which shows whether the server or a request is at fault.
_SPARE_WORKERS = 4
_TRIES_AT_A_500 = 5

Post = Callable[[Session, Request, Messages | None], Reply]


class _StoppedError(Exception):
    pass


class Sender:
    def __init__(
        self, post: Post, address: str, concurrent: int, tries: int | None, tolerant: bool
    ) -> None:
        self._post, self._address, self._tries, self._tolerant = post, address, tries, tolerant
        self._workers = concurrent + _SPARE_WORKERS
        self._turns = threading.Semaphore(concurrent)
        self._stopping = threading.Event()
        self._errors: list[BaseException] = []
        self._stuck_since: dict[Request, float] = {}
        self._last_good_start = 0.0
        self._is_flaky = False

    def send(self, requests: Sequence[Request], done: Done) -> None:
        finished = [threading.Event() for _ in range(self._workers)]
        with ChatQueue(requests) as queue:
            try:
                for event in finished:
                    # Daemons, so that a hung server cannot keep the process alive.
                    arguments = queue, done, event
                    threading.Thread(target=self._work, args=arguments, daemon=True).start()
                # After an error too: the requests in flight are paid for already.
                for event in finished:
                    event.wait()
            except BaseException:
                self._stopping.set()
                deadline = time.monotonic() + _GRACE_SECONDS
                for event in finished:
                    event.wait(deadline - time.monotonic())
                raise
        if self._errors:
            raise self._errors[0]

    def _work(self, queue: ChatQueue, done: Done, finished: threading.Event) -> None:
        with self._turns, Session() as session:
            try:
                with suppress(_StoppedError):
                    while not self._stopping.is_set() and (taken := queue.take()):
                        done(taken[0], self._ask(session, *taken))
            except BaseException as error:
                self._errors.append(error)
                self._stopping.set()
        finished.set()

    def _ask(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        started, failures = 0.0, 0

        def post() -> Reply:
            nonlocal started, failures
            started = time.monotonic()
            try:
                return self._post(session, request, chat)
            except Failure as failure:
                failures += 1
                if failure.status == 500 and self._tries is None:
                    self._stuck_since.setdefault(request, time.monotonic())
                    if failures >= _TRIES_AT_A_500 and self._fails_alone(request):
                        failure.outlook = Outlook.LASTING
                raise

        def wait(seconds: float) -> None:
            self._wait(seconds, step_aside=request in self._stuck_since)

        try:
            reply = patiently(post, self._address, self._tries, wait)
        except Failure as failure:
            self._stuck_since.pop(request, None)
            return self._give_up(request, failure)
        self._is_flaky |= self._stuck_since.pop(request, None) is not None
        self._last_good_start = max(self._last_good_start, started)
        return reply

    def _fails_alone(self, request: Request) -> bool:
        """Requests sent since have been answered, few others are stuck, and no 500 has passed."""
        is_well = self._last_good_start > self._stuck_since[request]
        return is_well and len(self._stuck_since) <= _SPARE_WORKERS and not self._is_flaky

    def _wait(self, seconds: float, step_aside: bool) -> None:
        if step_aside:
            self._turns.release()
        self._stopping.wait(seconds)
        if step_aside:
            self._turns.acquire()
        if self._stopping.is_set():
            raise _StoppedError

    def _give_up(self, request: Request, failure: Failure) -> Reply:
        is_outage = failure.outlook is Outlook.PASSING and self._tries is None
        is_its_own = not (is_outage or concerns_every_request(failure))
        if self._tolerant and is_its_own:
            return Reply("", FAILED)
        tries = f" {failure.tries} times" if failure.tries > 1 else ""
        advice = f"{cure(failure)} Nothing was scored."
        if is_its_own and self._last_good_start:
            advice += (
                f" If the server will never answer a few claims, {flag('count_failed_as_wrong')} "
                "scores them as wrong and marks the result."
            )
        raise ClaimTasksError(
            f"The request to {self._address} for {request.task_name}, {request.doc['id']} "
            f"failed{tries}: {failure}\n{advice}"
        )
