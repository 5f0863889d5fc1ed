"""The requests whose replies a run is looking for, and how a store's entries answer them."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.replies import format_2_entries
from lm_eval_claimtasks.harness.replies.reply_store import Entry
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask

_FORMAT = 3


def entry_content(reply: Reply) -> str:
    return json.dumps({"format": _FORMAT, **reply.as_json()})


def entry_key(key: str, request: Request, reply: Reply) -> str:
    """A server that refuses temperature 0 samples, so its reply also depends on the seed."""
    return _with_seed(key, request) if "temperature" in reply.refused else key


def _with_seed(key: str, request: Request) -> str:
    return f"{key} seed {request.decoding.seed}"


class WantedReplies:
    def __init__(
        self, keys: Mapping[Request, str], backend: Backend, tasks: Mapping[str, ClaimTask]
    ) -> None:
        self._keys = keys
        self._older_keys = {
            request: format_2_entries.key_at_temperature_1(tasks[request.task_name].asked, request)
            for request in keys
            if format_2_entries.was_sent_at_temperature_1(backend, request.decoding)
        }
        self.keys = self.keys_of(keys)

    def keys_of(self, requests: Iterable[Request]) -> set[str]:
        """Every key under which a reply to one of these requests may be saved."""
        keys = set()
        for request in requests:
            key = self._keys[request]
            keys |= {key, _with_seed(key, request), self._older_keys.get(request, key)}
        return keys

    def are_all_in(self, entries: Iterable[Entry]) -> bool:
        replies, _invalid = self.read(entries)
        return len(replies) == len(self._keys)

    def read(self, entries: Iterable[Entry]) -> tuple[dict[Request, Reply], list[Entry]]:
        """The replies, and the invalid entries, which must be deleted before asking again."""
        by_key = {entry.key: entry for entry in entries}
        replies, invalid = {}, []
        for request, key in self._keys.items():
            if entry := by_key.get(key) or by_key.get(_with_seed(key, request)):
                reply = _reply_in(entry, request)
                if reply is None:
                    invalid.append(entry)
            elif entry := by_key.get(self._older_keys.get(request, "")):
                reply = _older_reply_in(entry, request)
            else:
                reply = None
            if reply and _had_chosen_settings(request, reply):
                replies[request] = reply
        return replies, invalid


def _had_chosen_settings(request: Request, saved: Reply) -> bool:
    """False if the reply was drawn without a setting that the user has now asked for."""
    chosen = {"temperature" if name == "do_sample" else name for name in request.decoding.chosen}
    left_out = set(saved.refused) - {"stream", "stream_options"}  # These change no reply.
    return chosen.isdisjoint(left_out)


def _reply_in(entry: Entry, request: Request) -> Reply | None:
    stored = json.loads(entry.content)
    reply = Reply.from_json(stored)
    return reply if "format" in stored else format_2_entries.checked(reply, request.decoding)


def _older_reply_in(entry: Entry, request: Request) -> Reply | None:
    """One that was sent at temperature 1. It is marked, so that no result claims to be greedy."""
    if "format" in json.loads(entry.content):  # The user asked for that temperature.
        return None
    reply = _reply_in(entry, request)
    return reply and replace(reply, refused=("temperature",))
