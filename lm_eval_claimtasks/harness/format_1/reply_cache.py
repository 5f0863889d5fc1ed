"""The replies in a cache of version 0.1.0: bare texts in the harness's own table."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lm_eval.api.model import hash_args

from lm_eval_claimtasks.core.decoding import LIMIT_NAMES, Decoding
from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.adapter.harness_cache import HarnessCache
from lm_eval_claimtasks.harness.adapter.stock_payload import stock_greedy_settings
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.replies.format_2_entries import was_sent_at_temperature_1
from lm_eval_claimtasks.harness.replies.origin import Origin
from lm_eval_claimtasks.harness.replies.reply_store import Entry, ReplyStore
from lm_eval_claimtasks.harness.replies.wanted_replies import entry_key
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask

_SIZE_ATTRIBUTES = ("image_width", "image_height", "image_max_side", "pixels")
_WEIGHTS_ATTRIBUTES = ("revision", "delta", "lora_request")


class Format1Cache:
    def __init__(
        self, cache: HarnessCache, backend: Backend, tasks: Mapping[str, ClaimTask]
    ) -> None:
        self._cache, self._backend, self._tasks = cache, backend, tasks

    def move_to(
        self, store: ReplyStore, origin: Origin, keys: Mapping[Request, str], has_model_id: bool
    ) -> list[Entry]:
        """Turn the replies to these requests into entries of the store, under today's keys.

        They name no origin, so they become those of the first origin that asks for them.
        """
        if self._cache.is_empty():
            return []
        old_keys = self._old_keys(keys)
        texts = self._cache.read(set(old_keys.values()))
        found = {request: old_key for request, old_key in old_keys.items() if old_key in texts}
        if not found:
            return []
        if self._backend.hub_commits and not has_model_id:
            log.warning(
                "%d of these replies are in a cache of version 0.1.0, which did not record the "
                "model's commit, so they will be asked for again. If the model has not changed "
                "since, stop now and add %s",
                len(found),
                origin.as_flag(),
            )
            return []
        entries = [
            self._entry(request, keys[request], origin, texts[old_key])
            for request, old_key in found.items()
        ]
        store.update(add=entries)
        self._cache.delete(found.values())
        log.warning(
            "%d replies are from a cache of version 0.1.0, which recorded no address, finish "
            "reason or token count. They are taken to be this model's.",
            len(found),
        )
        return entries

    def _entry(self, request: Request, key: str, origin: Origin, text: object) -> Entry:
        """With no format number, so that it is checked as an entry of version 0.2.0 is."""
        was_sampled = was_sent_at_temperature_1(self._backend, request.decoding)
        reply = Reply(str(text or ""), refused=("temperature",) if was_sampled else ())
        return Entry(entry_key(key, request, reply), str(origin), json.dumps(reply.as_json()))

    def _old_keys(self, requests: Iterable[Request]) -> dict[Request, str]:
        """Only of the requests that version 0.1.0 sent as they are sent now."""
        backend, method = self._backend, f"claimtasks:{_model_key(self._backend)}"
        settings = {
            name: task.config.generation_kwargs
            for name, task in self._tasks.items()
            if _sent_the_same_settings(backend, task.asked.decoding)
        }
        old_keys = {}
        for request in requests:
            if request.follows or request.draw or request.task_name not in settings:
                continue
            had_two_bos_tokens = backend.prompt_key(request) != request.prompt
            if not had_two_bos_tokens:
                arguments = request.prompt, settings[request.task_name], *request.args[2:]
                old_keys[request] = hash_args(method, arguments)
        return old_keys


def _model_key(backend: Backend) -> str:
    lm: Any = backend.lm
    sizes = {name: size for name in _SIZE_ATTRIBUTES if (size := getattr(lm, name, None))}
    weights = [str(getattr(lm, name, None)) for name in _WEIGHTS_ATTRIBUTES]
    dtype = getattr(getattr(lm, "model", None), "dtype", None)
    return fingerprint([backend.model_name, sizes, *weights, str(dtype)])


def _sent_the_same_settings(backend: Backend, decoding: Decoding) -> bool:
    if decoding.is_sampled or decoding.logprobs:
        return False
    if stock := stock_greedy_settings(backend.lm):  # A server.
        is_greedy = stock.temperature == 0 or was_sent_at_temperature_1(backend, decoding)
        return is_greedy and backend.seed == stock.seed
    # Local models ignored the limit's other names. The key left out vLLM's image settings.
    names_limit_otherwise = any(name in decoding.given for name in LIMIT_NAMES[1:])
    resizes_images = getattr(backend.lm, "model_args", {}).get("mm_processor_kwargs")
    return not names_limit_otherwise and not resizes_images
