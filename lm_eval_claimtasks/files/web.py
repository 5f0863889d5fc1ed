"""One GET, under the pack's retry policy.

The hub's own client is not used for this: it waits out a host that cannot be reached, lists files
with no time limit, and does not retry a 5xx.
"""

import os
import re
import time
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.retries import FEW_TRIES, Failure, Outlook, patiently

if TYPE_CHECKING:
    import requests

_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER, _SECONDS_IF_OPTIONAL = 10, 30, 4
_SECONDS_LEFT_ALONE = 60
_answered: set[str] = set()
_given_up: dict[tuple[str, bool], tuple[float, Failure]] = {}


class UnavailableError(ClaimTasksError):
    """Something could not be had, as opposed to arriving damaged."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def is_offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes")


def get(url: str, headers: Mapping[str, str], optional: bool) -> "requests.Response":
    """An outage is waited out, unless the run can do without the answer."""
    shown = re.sub("(?<=://)[^/@]+@", "", url)
    if is_offline():
        raise UnavailableError(f"HF_HUB_OFFLINE is set, so {shown} was not downloaded. Unset it")
    host = urlsplit(shown).netloc
    # Each task of a run would wait for the same silent host.
    until, failure = _given_up.get((host, optional), (0.0, None))
    if failure is None or time.monotonic() > until:
        try:
            return patiently(
                lambda: _attempt(url, host, headers, optional),
                f"Downloading from {host}",
                FEW_TRIES if optional else None,
                (lambda seconds: time.sleep(min(seconds, 1))) if optional else None,
            )
        except Failure as last:
            failure = last
        if failure.status is None or failure.outlook is Outlook.PASSING:
            _given_up[host, optional] = time.monotonic() + _SECONDS_LEFT_ALONE, failure
    refused = failure.status if failure.outlook is Outlook.LASTING else None
    raise UnavailableError(f"{shown} could not be downloaded ({failure}){_cure(failure)}", refused)


@cache
def _session() -> "requests.Session":
    import requests

    return requests.Session()


def _attempt(
    url: str, host: str, headers: Mapping[str, str], optional: bool
) -> "requests.Response":
    import requests

    timeout = _SECONDS_IF_OPTIONAL if optional else (_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER)
    try:
        response = _session().get(url, headers=headers, timeout=timeout)
    except requests.RequestException as error:
        # Only a failure to connect has a `reason`.
        reason = getattr(error.args[0] if error.args else None, "reason", None)
        if optional or isinstance(error, ValueError) or (reason and host not in _answered):
            outlook = Outlook.LASTING
        else:
            outlook = Outlook.PASSING if reason else Outlook.DOUBTFUL
        raise Failure(re.sub(r"^\S+\(host=.*?\): ", "", str(reason or error)), outlook) from None
    _answered.add(host)
    if response.status_code != requests.codes.ok:
        said = response.headers.get("X-Error-Message") or re.sub("<[^>]*>", " ", response.text)
        raise Failure.of_response(response.status_code, response.headers, said)
    return response


def _cure(failure: Failure) -> str:
    if failure.status is None:
        return ". Check the network, and any proxy or mirror"
    return ". Try again later" if failure.outlook is Outlook.PASSING else ""
