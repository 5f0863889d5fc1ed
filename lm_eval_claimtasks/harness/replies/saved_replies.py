"""The replies that a run finds from earlier runs, and saves for later ones."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.adapter.harness_cache import HarnessCache
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.format_1.reply_cache import Format1Cache
from lm_eval_claimtasks.harness.replies.one_model import OneModel, TwoModelsError
from lm_eval_claimtasks.harness.replies.origin import Origin
from lm_eval_claimtasks.harness.replies.reply_store import Entry, ReplyStore
from lm_eval_claimtasks.harness.replies.resuming import Resumption
from lm_eval_claimtasks.harness.replies.reuse import Reuse, use_cache_flag
from lm_eval_claimtasks.harness.replies.unfinished import UnfinishedFile, lock_if_unfinished
from lm_eval_claimtasks.harness.replies.wanted_replies import WantedReplies, entry_content
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask


class SavedReplies:
    """They are in the `--use_cache` file, or else in a file that lasts until the run finishes."""

    # The first call of `find` sets these, once the tasks have built their requests.
    _store: ReplyStore
    _reuse: Reuse
    _one_model: OneModel

    def __init__(self, lm: Any, backend: Backend, tasks: Mapping[str, ClaimTask]) -> None:
        self._backend, self._tasks = backend, tasks
        self.rank = lm.rank or int(os.environ.get("LOCAL_RANK", 0))
        self.count = 0
        """How many of this run's replies are saved."""
        self._has_model_id = next(iter(tasks.values())).options.model_id is not None
        self._cache = HarnessCache.of(lm)
        self._resumption: Resumption | None = None
        """Only without `--use_cache`."""
        self._locked_file: UnfinishedFile | None = None
        self._is_open = self._has_resumed = False
        self._unconfirmed: list[Entry] = []
        """The entries added since the server last listed the weights that the run began with."""
        self._refusal: TwoModelsError | None = None

    def find(self, keys: Mapping[Request, str]) -> dict[Request, Reply]:
        """Called before inference: for the first turns, and then for their follow-ups."""
        wanted = WantedReplies(keys, self._backend, self._tasks)
        are_first_turns = not self._is_open
        if are_first_turns:
            self._open(wanted)
        if self._resumption:
            self._resumption.move_earlier_replies(self._store, wanted.keys)
        entries = self._store.find(wanted.keys)
        if self._cache and are_first_turns:
            entries = self._with_format_1_entries(self._cache, entries, keys)
        replies = self._take(entries, wanted)
        self.count += len(replies)
        self._has_resumed |= bool(replies)
        self._say_what_was_found(
            len(replies), len(keys), "replies" if are_first_turns else "follow-ups"
        )
        if are_first_turns:
            self._explain_unused(entries, wanted.keys_of(replies))
        return replies

    def add(self, key: str, reply: Reply) -> None:
        """Raises, and saves nothing more, once the server shows that it has another model."""
        if self._refusal:
            raise self._refusal
        self._check_name(reply)
        entry = Entry(key, str(self._reuse.origin), entry_content(reply))
        self.count += 1
        if self._one_model.weights:
            self._unconfirmed.append(entry)
            if self._one_model.weights_are_due:
                self._confirm_weights()
        self._store.add(entry)

    def all_received(self) -> None:
        """Call it before scoring."""
        if self._unconfirmed:
            self._confirm_weights()

    def stopped(self) -> None:
        """Keep the replies, and say how to resume from them."""
        if self._is_open:
            with suppress(TwoModelsError):
                self.all_received()
            is_empty = self._store.is_empty()
            self._store.close()
            if self._resumption and is_empty:
                self._resumption.file.delete()
            if self.count and not self._refusal:
                log.error(
                    "%d finished replies are saved. To resume, %s", self.count, self._resume_hint()
                )
        if self._locked_file:
            self._locked_file.unlock()

    def finished(self) -> None:
        """The results are written. Deletes the replies, unless they are in a `--use_cache` file."""
        if self._is_open:
            self._store.close()
        if self._locked_file:
            if self._resumption:
                self._locked_file.delete_after_results(self.rank)
            elif self._has_resumed:
                self._locked_file.keep()
            self._locked_file.unlock()

    def _open(self, wanted: WantedReplies) -> None:
        asked = [task.asked for task in self._tasks.values()]
        self._one_model = OneModel(self._backend)
        origin = Origin.parse(asked[0].model.place)
        self._reuse = Reuse(
            origin=replace(origin, weights=origin.weights or self._one_model.weights),
            former_place=None if self._has_model_id else self._backend.former_place,
            is_identifiable=bool(origin.place) and self._backend.is_identifiable,
            is_vouched_for=self._has_model_id or self._cache is not None,
        )
        if self._cache:
            self._locked_file = lock_if_unfinished(self._cache.path)
            self._store = ReplyStore(self._cache.path)
            self._allow_replay(wanted)
        else:
            self._resumption = Resumption(asked, self.rank, wanted.keys, self._reuse)
            self._locked_file = self._resumption.file
            self._store = ReplyStore(self._locked_file.path)
        self._is_open = True

    def _allow_replay(self, wanted: WantedReplies) -> None:
        """A complete cache can be scored again after its server has been shut down."""
        if self._reuse.origin.weights is not None:
            return
        candidates = self._reuse.origins_at_this_place(self._store.find(wanted.keys))
        if len(candidates) != 1:
            return
        [(origin, entries)] = candidates.items()
        if origin.weights and wanted.are_all_in(entries):
            log.warning("The server lists no weights now. The replies are those of %s", origin)
            self._reuse = replace(self._reuse, origin=origin)
            self._one_model.weights = origin.weights

    def _with_format_1_entries(
        self, cache: HarnessCache, entries: list[Entry], keys: Mapping[Request, str]
    ) -> list[Entry]:
        present = {entry.key for entry in self._reuse.usable(entries)}
        missing = {request: key for request, key in keys.items() if key not in present}
        older = Format1Cache(cache, self._backend, self._tasks)
        return entries + older.move_to(self._store, self._reuse.origin, missing, self._has_model_id)

    def _take(self, entries: list[Entry], wanted: WantedReplies) -> dict[Request, Reply]:
        """The usable replies. Deletes invalid entries, and updates origins of an older form."""
        usable, origin = self._reuse.usable(entries), str(self._reuse.origin)
        replies, invalid = wanted.read(usable)
        for reply in replies.values():
            self._check_name(reply)
        if invalid:
            log.warning(
                "%d replies that an older version saved are empty, were not finished by the model, "
                "or lack what this run needs. They will be asked for again.",
                len(invalid),
            )
        older = {entry for entry in usable if entry.origin != origin} - set(invalid)
        if unrecorded := sum(map(self._reuse.lacks_weights, older)):
            log.warning(
                "%d replies were saved with no record of the server's weights. They are taken to "
                "be from %s",
                unrecorded,
                origin,
            )
        if older or invalid:
            renamed = [entry._replace(origin=origin) for entry in older]
            self._store.update(add=renamed, remove=[*older, *invalid])
        return replies

    def _say_what_was_found(self, found: int, needed: int, kind: str) -> None:
        if found and self._cache:
            log.info("%d of %d %s are from the cache", found, needed, kind)
        elif found:
            log.warning(
                "Resuming an unfinished run: %d of %d %s are from %s. To start afresh, delete "
                "that file.",
                found,
                needed,
                kind,
                self._store.path,
            )

    def _explain_unused(self, entries: list[Entry], answered: set[str]) -> None:
        if self._resumption:
            others = self._resumption.unusable
        else:
            usable = set(self._reuse.usable(entries))
            others = [(entry, None) for entry in entries if entry not in usable]
        unused = [(entry, prefix) for entry, prefix in others if entry.key not in answered]
        self._reuse.explain_unused(self._backend.model_name, unused)

    def _confirm_weights(self) -> None:
        """A server can restart with other weights while the run waits for it."""
        try:
            if self._one_model.check_weights():
                self._unconfirmed.clear()
        except TwoModelsError as error:
            self._store.update(remove=self._unconfirmed)  # They may be either model's.
            self.count -= len(self._unconfirmed)
            self._unconfirmed.clear()
            change = "with a new claimtasks_model_id" if self._has_model_id else "again"
            self._refuse(error, f"To score the new weights, run the command {change}.")

    def _check_name(self, reply: Reply) -> None:
        try:
            self._one_model.check_name(reply)
        except TwoModelsError as error:
            if self._cache:
                start_afresh = "give --use_cache another path"
            else:
                start_afresh = f"delete {self._store.path}"
            self._refuse(
                error,
                f"To score the new model, {start_afresh}. If the server switches between models, "
                "name one exactly in --model_args.",
            )

    def _refuse(self, error: TwoModelsError, advice: str) -> NoReturn:
        self._refusal = TwoModelsError(
            f"{error} {advice} To finish with the earlier model, restore it and "
            f"{self._resume_hint()}"
        )
        raise self._refusal from None

    def _resume_hint(self) -> str:
        if not self._resumption:
            return "run the same command again."
        flag = use_cache_flag(self._resumption.file.prefix)
        if self._reuse.is_allowed:
            return f"run the same command again. Any other command gets the replies with {flag}"
        return f"run the same command with {flag}"
