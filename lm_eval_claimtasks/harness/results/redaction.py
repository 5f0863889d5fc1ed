"""Keep API keys, and every value in an address's query, out of what is saved or shown."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar, cast
from urllib.parse import quote, unquote, unquote_plus

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.harness.hooks.invocation import parsed

_SECRET_NAME = re.compile(
    r"(^|[_-])(api[_-]?key|secret|password|headers?|authorization|(secret|access)_key)$"
    r"|^((auth|access|hf|api|bearer|aws_session|azure_ad)_)?token$",
    re.IGNORECASE,
)
_CREDENTIAL_IN_URL = re.compile(r"(?<=://)[^/]+(?=@)|(?:(?<=key=)|(?<=token=))[^&]+", re.IGNORECASE)
_URL_WITH_QUERY = re.compile(r"(?P<start>://[^\s?]*\?)(?P<query>[^\s#]+)")
_HIDDEN = "(hidden)"
# A shorter one, such as the 1 of `?v=1` or the x of `api_key=x`, also occurs in ordinary text.
_SHORTEST_DISTINCT_SECRET = 6

Arguments = TypeVar("Arguments", bound=str | Mapping[str, Any] | None)


def is_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)))


def without_secrets(text: str, model_args: str | Mapping[str, object] | None) -> str:
    """Give it the whole text: a secret that has been cut short is not found."""
    shown_as = dict(_replacements(parsed(model_args)))
    for secret in sorted(filter(None, shown_as), key=len, reverse=True):
        for spelling in _spellings(secret):
            if len(spelling) >= _SHORTEST_DISTINCT_SECRET or not spelling.isalnum():
                text = text.replace(spelling, shown_as[secret])
            else:
                text = re.sub(rf"\b{spelling}\b", _HIDDEN, text)
    return text


def redacted(arguments: Arguments) -> Arguments:
    if not isinstance(arguments, Mapping):
        return cast(Arguments, arguments and without_secrets(str(arguments), arguments))
    return cast(Arguments, {name: _shown(name, value) for name, value in arguments.items()})


@contextmanager
def hidden_in_harness_log(*all_arguments: str | Mapping[str, object] | None) -> Iterator[None]:
    """The harness logs `--model_args` and `--gen_kwargs` at the start of a run."""

    def hide(record: logging.LogRecord) -> bool:
        record.msg, record.args = record.getMessage(), None
        for arguments in all_arguments:
            record.msg = without_secrets(record.msg, arguments)
        return True

    logger = logging.getLogger("lm_eval.evaluator")
    logger.addFilter(hide)
    try:
        yield
    finally:
        logger.removeFilter(hide)


def shown_address(url: str) -> str:
    return _URL_WITH_QUERY.sub(
        lambda found: found["start"] + _shown_query(found["query"]),
        _CREDENTIAL_IN_URL.sub(_HIDDEN, url),
    )


def cache_place(address: str) -> str:
    """The address as a reply cache holds it: a digest stands for the values in its query.

    A new key leaves it unchanged. A place that version 0.2.0 stored gives today's place for the
    same address, and any other text, today's places included, is returned as it is.
    """
    without_keys = _CREDENTIAL_IN_URL.sub(_HIDDEN, address.partition("#query-")[0])
    shown = shown_address(without_keys)
    if shown != without_keys:
        return f"{shown}#query-{fingerprint(without_keys)}"
    return address if "#query-" in address else shown


def _shown(name: str, value: Any) -> Any:
    if is_secret(name):
        return value and _HIDDEN
    if isinstance(value, Mapping):
        return redacted(value)
    return shown_address(value) if isinstance(value, str) else value


def _shown_query(query: str) -> str:
    shown = []
    for field in query.split("&"):
        name, _, value = field.partition("=")
        # A field with no value may itself be a key, whose base64 ends in `=`.
        shown.append(f"{name}={_HIDDEN}" if value.strip("=") else _HIDDEN)
    return "&".join(shown)


def _replacements(arguments: Mapping[str, object]) -> Iterator[tuple[str, str]]:
    """Each secret, and what is shown in its place."""
    for name, value in arguments.items():
        if not is_secret(name):
            yield from _replacements_in_address(str(value))
        elif isinstance(value, Mapping):
            for header in value.values():
                yield str(header).removeprefix("Bearer").strip(), _HIDDEN
        elif value is not None:
            yield str(value), _HIDDEN


def _replacements_in_address(url: str) -> Iterator[tuple[str, str]]:
    for credential in _CREDENTIAL_IN_URL.findall(url):
        yield credential, _HIDDEN
    for found in _URL_WITH_QUERY.finditer(url):
        yield f"?{found['query']}", f"?{_shown_query(found['query'])}"
        for field in found["query"].split("&"):
            value = field.partition("=")[2].strip("=") or field
            if len(value) >= _SHORTEST_DISTINCT_SECRET:
                yield value, _HIDDEN


def _spellings(secret: str) -> list[str]:
    """A server may echo a secret decoded, encoded for a URL, or escaped for JSON."""
    in_json = json.dumps(secret)[1:-1]
    for_urls = unquote(secret), unquote_plus(secret), quote(secret, safe="")
    spellings = [secret, *for_urls, in_json, in_json.replace("/", r"\/")]
    return [spelling for spelling in dict.fromkeys(spellings) if spelling.strip()]
