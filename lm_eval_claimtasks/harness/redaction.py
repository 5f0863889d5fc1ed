"""Keep API keys out of what is saved or shown."""

import re
from collections.abc import Mapping

from lm_eval.utils import simple_parse_args_string

_SECRET_NAME = re.compile(r"(^|_)(api_?key|secret|password|headers?)$|^((auth|access|hf)_)?token$")
_SECRET_IN_URL = re.compile(r"(?<=://)[^/@]+(?=@)|(?<=key=)[^&]+", re.IGNORECASE)
_HIDDEN = "(hidden)"

ModelArgs = str | Mapping[str, object] | None


def without_secrets(text: str, model_args: ModelArgs) -> str:
    given = model_args if isinstance(model_args, Mapping) else simple_parse_args_string(model_args)
    for name, value in given.items():
        whole = _SECRET_NAME.search(name.lower())
        for secret in filter(None, [str(value)] if whole else _SECRET_IN_URL.findall(str(value))):
            text = text.replace(secret, _HIDDEN)
    return text


def redacted(model_args: ModelArgs) -> ModelArgs:
    if not isinstance(model_args, Mapping):
        return model_args and without_secrets(model_args, model_args)
    shown = {name: without_secrets(str(v), {name: v}) for name, v in model_args.items()}
    return {name: v if shown[name] == str(v) else shown[name] for name, v in model_args.items()}
