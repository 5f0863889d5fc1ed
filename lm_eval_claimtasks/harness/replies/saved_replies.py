"""The replies that a run finds from earlier runs, and saves for later ones."""

import json
import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.format_1.reply_cache import old_keys
from lm_eval_claimtasks.harness.replies.reply_store import ReplyStore
from lm_eval_claimtasks.harness.replies.unfinished import Unfinished, take_over
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask


class SavedReplies:
    """The `--use_cache` file, or else a file that lasts until the run's results are safe."""

    def __init__(self, lm: Any, backend: Backend, tasks: Mapping[str, ClaimTask]) -> None:
        self._lm, self._backend, self._tasks = lm, backend, tasks
        self.rank = lm.rank or int(os.environ.get("LOCAL_RANK", 0))
        self.count = 0
        """How many of this run's replies are saved."""
        self._store: ReplyStore | None = None
        self._unfinished: Unfinished | None = None
        self._resumed = 0

    def find(self, keys: Mapping[Request, str]) -> dict[Request, Reply]:
        """Called before inference: for the first turns, and then for their follow-ups."""
        store = self._store = self._store or self._open()
        known = self._known(store, keys)
        replies = {request: known[key] for request, key in keys.items() if key in known}
        self.count += len(replies)
        self._resumed += len(replies)
        kind = "follow-ups" if any(request.follows for request in keys) else "replies"
        if replies and not self._unfinished:
            log.info("%d of %d %s are from the cache", len(replies), len(keys), kind)
        elif replies:
            log.warning(
                "Resuming an unfinished run: %d of %d %s are from %s. To start afresh, "
                "delete that file.",
                *(len(replies), len(keys), kind, store.path),
            )
        return replies

    def add(self, key: str, reply: Reply) -> None:
        assert self._store, "`find` opens it."
        self.count += 1
        self._store.add(key, reply)

    def _open(self) -> ReplyStore:
        asked = [task.asked for task in self._tasks.values()]
        if isinstance(self._lm, CachingLM):
            return ReplyStore(Path(self._lm.cache_db), asked[0].model.place)
        self._unfinished = Unfinished(asked, self.rank)
        return ReplyStore(self._unfinished.path, asked[0].model.place)

    def _known(self, store: ReplyStore, keys: Mapping[Request, str]) -> dict[str, Reply]:
        known, elsewhere = store.find(set(keys.values()))
        if self._unfinished:
            for path in self._unfinished.elsewhere:
                with closing(ReplyStore(path, store.place)) as other:
                    elsewhere += other.find(set(keys.values()) - known.keys())[1]
        elif len(self._lm.dbdict):
            lacking = [draw for draw, key in keys.items() if key not in known]
            old = old_keys(self._backend, self._tasks, lacking)
            if adopted := store.adopt({keys[draw]: key for draw, key in old.items()}):
                known |= adopted
                log.warning(
                    "%d replies are from a format 1 cache, which recorded no address, finish "
                    "reason or token count. They are taken to be this model's.",
                    len(adopted),
                )
        for place, count in [each for each in elsewhere.most_common(1) if each[0]]:
            log.warning(
                "%d of these replies are saved from %s at %s, and will be asked for again. If that "
                "is the very same model, stop now and add %s",
                *(count, self._backend.model_name, place),
                flag("model_id", json.dumps(place)),
            )
        return known

    def stopped(self) -> None:
        """Keep the replies, and say how to go on from them."""
        if self._store:
            self._store.close()
        if unfinished := self._unfinished:
            if self.count:
                is_known = self._store and self._store.place
                log.error(
                    "%d finished replies are saved%s. Any command gets them with --use_cache %s",
                    self.count,
                    ", and the same command goes on from them" if is_known else "",
                    unfinished.use_cache,
                )
            elif self._store:
                unfinished.delete()
            unfinished.release()

    def finished(self) -> None:
        """The results are safe, so no later run may take these replies for its own unasked."""
        if self._store:
            self._store.close()
            if self._unfinished:
                self._unfinished.finish()
                self._unfinished.release()
            elif self._resumed:
                take_over(self._store.path)
