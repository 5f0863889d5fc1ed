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
_PASSING_STATUSES = (408, 409, 425, 429)
_LASTING_STATUSES = (501, 505)
_SECONDS_BETWEEN_NOTICES = 30
_backoff = wait_exponential_jitter(initial=1, max=30, jitter=0.25)
_noticed: dict[str, float] = {}

Result = TypeVar("Result")


class Outlook(Enum):
    LASTING = auto()
    """A wrong address, key or request: tried once."""
    DOUBTFUL = auto()
    """It may be this request's own fault, and each try may be billed: tried a few times."""
    PASSING = auto()
    """An outage or a rate limit: waited out."""


@dataclass(eq=False)
class Failure(Exception):
    cause: str
    outlook: Outlook
    status: int | None = None
    retry_after: float | None = None
    tries: int = 1

    def __str__(self) -> str:
        return self.cause

    @classmethod
    def of_response(cls, status: int, headers: Mapping[str, str], said: str) -> "Failure":
        """`said` is the server's own words, with no secret in them."""
        passing = status in _PASSING_STATUSES or (status >= 500 and status not in _LASTING_STATUSES)
        cause = f"HTTP {status} {' '.join(said.split()):.500}".strip()
        wait = _retry_after(headers)
        if wait and wait > PATIENCE_SECONDS:
            cause += f" (the server asks for a wait of {wait / 60:,.0f} minutes)"
        return cls(cause, Outlook.PASSING if passing else Outlook.LASTING, status, wait)


def patiently(
    call: Callable[[], Result],
    what: str,
    tries: int | None = None,
    sleep: Callable[[float], object] | None = None,
) -> Result:
    """Call until it raises no `Failure`, or raise the last. `tries` replaces the default limits."""
    doubtful = 0

    def is_over(state: RetryCallState) -> bool:
        nonlocal doubtful
        failure = _failure(state)
        failure.tries = state.attempt_number
        doubtful += failure.outlook is Outlook.DOUBTFUL
        if failure.outlook is Outlook.LASTING:
            return True
        if tries is not None:
            return failure.tries >= tries or state.upcoming_sleep > PATIENCE_SECONDS
        return doubtful >= FEW_TRIES or state.idle_for + state.upcoming_sleep > PATIENCE_SECONDS

    def notice(state: RetryCallState) -> None:
        # Many threads wait for one server, and one of them speaks for all.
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
    return max(asked, min(0.05 * state.attempt_number, 5))  # A lasting 0 must not make a flood.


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
