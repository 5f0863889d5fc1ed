"""One GET, under the pack's retry policy.

`huggingface_hub` supplies the token and reads the hub's rate limit, but does not send the requests.
Its file listing has no time limit, and retries a host that cannot be reached.
"""

import os
import re
import time
from collections.abc import Mapping
from functools import cache
from http import HTTPStatus
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.retries import Failure, FailureKind, with_retries

if TYPE_CHECKING:
    import requests

_SECONDS_TO_CONNECT, _SECONDS_TO_CONNECT_IF_OPTIONAL, _SECONDS_TO_ANSWER = 10, 4, 30
_SECONDS_TO_REMEMBER_A_FAILURE = 60
_answered: set[str] = set()
"""The hosts that have answered this process, with any status."""
_given_up: dict[tuple[str, bool], tuple[float, Failure]] = {}
"""Recent failures of whole hosts, so that each task of a run does not wait for the same one."""


class UnavailableError(ClaimTasksError):
    """A download did not arrive. One that arrives damaged is a plain `ClaimTasksError`."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, if the server refused this one file."""


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes")


def get(url: str, headers: Mapping[str, str], optional: bool) -> "requests.Response":
    """A rate limit is always waited out. So is an outage, unless the download is optional."""
    shown = re.sub("(?<=://)[^/@]+@", "", url)
    if is_offline():
        raise UnavailableError(f"HF_HUB_OFFLINE is set, so {shown} was not downloaded. Unset it")
    host = urlsplit(shown).netloc
    until, failure = _given_up.get((host, optional), (0.0, None))
    if failure is None or time.monotonic() > until:
        try:
            return with_retries(
                lambda: _attempt(url, host, headers, optional), f"Downloading from {host}"
            )
        except Failure as last:
            failure = last
        if not _is_refusal(failure):
            _given_up[host, optional] = time.monotonic() + _SECONDS_TO_REMEMBER_A_FAILURE, failure
    message = f"{shown} could not be downloaded ({failure})"
    if _is_refusal(failure):
        raise UnavailableError(message, failure.status)
    if failure.status is None:
        raise UnavailableError(f"{message}. Check the network, and any proxy or mirror")
    raise UnavailableError(f"{message}. Try again later")


def _is_refusal(failure: Failure) -> bool:
    """Whether the server works, and refused this one request."""
    return failure.status is not None and failure.kind is FailureKind.PERMANENT


@cache
def _session() -> "requests.Session":
    from lm_eval_claimtasks.files.http_session import Session

    return Session()


def _attempt(
    url: str, host: str, headers: Mapping[str, str], optional: bool
) -> "requests.Response":
    import requests

    to_connect = _SECONDS_TO_CONNECT_IF_OPTIONAL if optional else _SECONDS_TO_CONNECT
    try:
        response = _session().get(url, headers=headers, timeout=(to_connect, _SECONDS_TO_ANSWER))
    except requests.RequestException as error:
        raise _network_failure(error, host in _answered, optional) from None
    _answered.add(host)
    if response.status_code != HTTPStatus.OK:
        raise _http_failure(response, optional)
    return response


def _network_failure(error: Exception, has_answered: bool, optional: bool) -> Failure:
    from urllib3.exceptions import MaxRetryError

    cause = error.args[0] if error.args else error
    if isinstance(error, ValueError):  # A malformed address.
        kind = FailureKind.PERMANENT
    elif isinstance(cause, MaxRetryError):  # No connection was made.
        kind = FailureKind.TRANSIENT if has_answered and not optional else FailureKind.PERMANENT
        cause = cause.reason
    else:  # A time-out, or a connection that broke.
        kind = FailureKind.UNCERTAIN
    return Failure(re.sub(r"^\S+\(host=.*?\): ", "", str(cause)), kind)


def _http_failure(response: "requests.Response", optional: bool) -> Failure:
    from huggingface_hub.utils import parse_ratelimit_headers  # type: ignore[attr-defined]

    said = response.headers.get("X-Error-Message") or re.sub("<[^>]*>", " ", response.text)
    failure = Failure.of_response(response.status_code, response.headers, said)
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        limit = parse_ratelimit_headers(response.headers)
        if limit and limit.remaining == 0:
            failure.retry_after = limit.reset_in_seconds + 1  # It is given in whole seconds.
    elif optional and failure.kind is FailureKind.TRANSIENT:
        failure.kind, failure.retry_after = FailureKind.UNCERTAIN, None
    return failure
