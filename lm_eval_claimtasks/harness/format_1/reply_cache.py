"""Where a reply cache of format 1 holds a request's reply."""

from collections.abc import Iterable, Mapping
from typing import Any

from lm_eval.api.model import hash_args

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.harness.backends.base import SIZE_OPTIONS, Backend
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask


def old_keys(
    backend: Backend, tasks: Mapping[str, ClaimTask], requests: Iterable[Request]
) -> dict[Request, str]:
    """Only of the requests that were sent then as they are now."""
    lm: Any = backend.lm
    sizes = {name: size for name in (*SIZE_OPTIONS, "pixels") if (size := getattr(lm, name, None))}
    settings = [getattr(lm, name, None) for name in ("revision", "delta", "lora_request")]
    dtype = getattr(getattr(lm, "model", None), "dtype", None)
    model = fingerprint([backend.model_name, sizes, *map(str, [*settings, dtype])])
    given = {
        name: task.config.generation_kwargs
        for name, task in tasks.items()
        if backend.sent_as_in_format_1(task.asked.decoding)
    }
    return {
        r: hash_args(f"claimtasks:{model}", (r.prompt, given[r.task_name], *r.args[2:]))
        for r in requests
        if r.task_name in given and not r.draw
    }
