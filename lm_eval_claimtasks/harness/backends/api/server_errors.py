"""Whether an HTTP 500 is an outage, to be waited out, or one request that breaks the server."""

import time
from dataclasses import dataclass

from lm_eval_claimtasks.harness.requests.request import Request

MOST_STUCK = 4
"""If more requests than this keep getting a 500, the server is at fault."""
_TRIES_AT_A_500 = 5


@dataclass
class _Stuck:
    since: float
    errors: int = 0


class ServerErrors:
    """Shared by all workers, each of which reports on its own request."""

    def __init__(self) -> None:
        self._stuck: dict[Request, _Stuck] = {}
        self._last_answered_sent_at = 0.0
        self._has_seen_a_500_pass = False

    @property
    def has_answered(self) -> bool:
        return self._last_answered_sent_at > 0

    def is_stuck(self, request: Request) -> bool:
        return request in self._stuck

    def is_to_blame(self, request: Request) -> bool:
        """It keeps failing, while the server answers requests that were sent after it."""
        stuck = self._stuck[request]
        return (
            stuck.errors >= _TRIES_AT_A_500
            and self._last_answered_sent_at > stuck.since
            and len(self._stuck) <= MOST_STUCK
            and not self._has_seen_a_500_pass
        )

    def note_500(self, request: Request) -> None:
        self._stuck.setdefault(request, _Stuck(time.monotonic())).errors += 1

    def note_answered(self, request: Request, sent_at: float) -> None:
        if self._stuck.pop(request, None):
            self._has_seen_a_500_pass = True
        self._last_answered_sent_at = max(self._last_answered_sent_at, sent_at)

    def note_given_up(self, request: Request) -> None:
        self._stuck.pop(request, None)
