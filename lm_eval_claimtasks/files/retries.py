"""When to try a request again, for model servers and downloads alike."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_exponential_jitter

from lm_eval_claimtasks.core.errors import log

PATIENCE_SECONDS = 15 * 60
FEW_TRIES = 3
_TRANSIENT_STATUSES = (408, 409, 425, 429)
_PERMANENT_STATUSES = (501, 505)
_SECONDS_BETWEEN_NOTICES = 30
_LONGEST_SHOWN = 500
_backoff = wait_exponential_jitter(initial=1, max=30, jitter=0.25)
_noticed: dict[str, float] = {}

Result = TypeVar("Result")


class FailureKind(Enum):
    PERMANENT = auto()
    """A wrong address, key or request: tried once."""
    UNCERTAIN = auto()
    """It may be this request's own fault, and each try may be billed: tried a few times."""
    TRANSIENT = auto()
    """An outage or a rate limit: waited out."""


@dataclass(eq=False)
class Failure(Exception):
    cause: str
    """Kept whole, since a truncated secret could not be redacted. `__str__` truncates it."""
    kind: FailureKind
    status: int | None = None
    retry_after: float | None = None
    tries: int = 1

    def __str__(self) -> str:
        shown = self.cause[:_LONGEST_SHOWN]
        if self.retry_after and self.retry_after > PATIENCE_SECONDS:
            shown += f" (the server asks for a wait of {self.retry_after / 60:,.0f} minutes)"
        return shown

    @classmethod
    def of_response(cls, status: int, headers: Mapping[str, str], said: str) -> "Failure":
        """`said` is the server's error message."""
        transient = status in _TRANSIENT_STATUSES or (
            status >= 500 and status not in _PERMANENT_STATUSES
        )
        kind = FailureKind.TRANSIENT if transient else FailureKind.PERMANENT
        cause = " ".join([f"HTTP {status}", *said.split()])
        return cls(cause, kind, status, _retry_after(headers))


def with_retries(
    call: Callable[[], Result],
    what: str,
    tries: int | None = None,
    sleep: Callable[[float], object] | None = None,
) -> Result:
    """Retry `call` on a `Failure`, and raise the last one. `tries` replaces the default limits."""
    uncertain = 0

    def is_over(state: RetryCallState) -> bool:
        nonlocal uncertain
        failure = _failure(state)
        failure.tries = state.attempt_number
        if failure.kind is FailureKind.UNCERTAIN:
            uncertain += 1
        if failure.kind is FailureKind.PERMANENT:
            return True
        if tries is not None:
            return failure.tries >= tries or state.upcoming_sleep > PATIENCE_SECONDS
        return uncertain >= FEW_TRIES or state.idle_for + state.upcoming_sleep > PATIENCE_SECONDS

    def notice(state: RetryCallState) -> None:
        # Many threads may wait for one server, and one warning is enough.
        if time.monotonic() >= _noticed.get(what, 0):
            _noticed[what] = time.monotonic() + _SECONDS_BETWEEN_NOTICES
            wait = state.upcoming_sleep
            log.warning("%s: %s. Waiting %.0f s to try again.", what, _failure(state), wait)

    return Retrying(
        sleep=lambda seconds: (sleep or time.sleep)(seconds),  # type: ignore[arg-type]
        stop=is_over,
        wait=_wait,
        retry=retry_if_exception_type(Failure),
        before_sleep=notice,
        reraise=True,
    )(call)


def _failure(state: RetryCallState) -> Failure:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, Failure)
    return failure


def _wait(state: RetryCallState) -> float:
    if (asked := _failure(state).retry_after) is None:
        return _backoff(state)
    # A server that keeps asking for no wait must not be flooded.
    return max(asked, min(0.05 * state.attempt_number, 5))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    given = {name.lower(): value for name, value in headers.items()}
    readings: tuple[Callable[[], float], ...] = (
        lambda: float(given["retry-after-ms"]) / 1000,
        lambda: float(given["retry-after"]),
        lambda: parsedate_to_datetime(given["retry-after"]).timestamp() - time.time(),
    )
    for read in readings:
        with suppress(KeyError, ValueError):
            return max(0.0, read())
    return None
