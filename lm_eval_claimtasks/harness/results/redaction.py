"""Keep API keys out of what is saved or shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, cast

from lm_eval_claimtasks.harness.hooks.invocation import parsed

_SECRET_NAME = re.compile(
    r"(^|[_-])(api[_-]?key|secret|password|headers?|authorization|(secret|access)_key)$"
    r"|^((auth|access|hf|api|bearer)_)?token$",
    re.IGNORECASE,
)
_SECRET_IN_URL = re.compile(r"(?<=://)[^/@]+(?=@)|(?:(?<=key=)|(?<=token=))[^&]+", re.IGNORECASE)
_HIDDEN = "(hidden)"

Arguments = TypeVar("Arguments", bound=str | Mapping[str, Any] | None)


def is_secret(name: object) -> bool:
    return bool(_SECRET_NAME.search(str(name)))


def without_secrets(text: str, model_args: str | Mapping[str, object] | None) -> str:
    for secret in filter(None, _secrets(parsed(model_args))):
        text = text.replace(secret, _HIDDEN)
    return text


def redacted(arguments: Arguments) -> Arguments:
    if not isinstance(arguments, Mapping):
        return cast(Arguments, arguments and without_secrets(str(arguments), arguments))
    return cast(Arguments, {name: _shown(name, value) for name, value in arguments.items()})


def shown_address(url: str) -> str:
    return _SECRET_IN_URL.sub(_HIDDEN, url)


def _shown(name: str, value: Any) -> Any:
    if is_secret(name):
        return value and _HIDDEN
    if isinstance(value, Mapping):
        return redacted(value)
    return shown_address(value) if isinstance(value, str) else value


def _secrets(given: Mapping[str, object]) -> Iterator[str]:
    for name, value in given.items():
        if not is_secret(name):
            yield from _SECRET_IN_URL.findall(str(value))
        elif isinstance(value, Mapping):
            yield from (str(each).removeprefix("Bearer").strip() for each in value.values())
        elif value is not None:
            yield str(value)
