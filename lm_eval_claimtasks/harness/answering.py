"""Replies for a run's requests: from its cache where they are, else from the model."""

import json
import os
import uuid
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from lm_eval.api.model import CachingLM
from tqdm import tqdm

from lm_eval_claimtasks.errors import ClaimTasksError, log
from lm_eval_claimtasks.fingerprints import fingerprint
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.format_1 import old_keys
from lm_eval_claimtasks.harness.reply_store import ReplyStore
from lm_eval_claimtasks.harness.requests import Request
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.locations import cache_folder
from lm_eval_claimtasks.options import flag
from lm_eval_claimtasks.replies import FAILED, Reply

_FAILURES_WITHOUT_A_REPLY = 50


class Answering:
    """Without `--use_cache`, the replies are kept in the cache folder until the run is finished."""

    def __init__(self, lm: Any, backend: Backend, tasks: Mapping[str, ClaimTask]) -> None:
        self._lm, self._backend, self._tasks = lm, backend, tasks
        self._rank = lm.rank or int(os.environ.get("LOCAL_RANK", 0))
        self._is_cached = isinstance(lm, CachingLM)
        self._store: ReplyStore | None = None
        self._in_use: FileLock | None = None
        self._saved = 0

    def texts(self, requests: Sequence[Request]) -> list[str]:
        """The harness lists a request once for each repeat, and again to even out its processes."""
        listed: Counter[Request] = Counter()
        draws = []
        for request in requests:
            draw = listed[request] % request.repeats
            draws.append(replace(request, draw=draw) if listed[request] else request)
            listed[request] += 1
        replies = self._replies(draws)
        for request, draw in zip(requests, draws, strict=True):
            if len(request.replies) < request.repeats:
                request.replies.append(replies[draw])
        return [replies[draw].text for draw in draws]

    def _replies(self, draws: Sequence[Request]) -> dict[Request, Reply]:
        keys = {
            draw: self._tasks[draw.task_name].asked.reply_key(
                draw.prompt, draw.image_keys, draw.draw
            )
            for draw in draws
        }
        store = self._store = self._open()
        known = self._known(store, keys)
        replies = {draw: known[key] for draw, key in keys.items() if key in known}
        self._saved = len(replies)
        if replies and self._is_cached:
            log.info("%d of %d replies are from the cache", len(replies), len(draws))
        elif replies:
            log.warning(
                "Resuming an unfinished run: %d of %d replies are from %s. To start afresh, "
                "delete that file.",
                *(len(replies), len(draws), store.path),
            )
        pending = [draw for draw in draws if draw not in replies]
        with tqdm(total=len(pending), desc="Answering", disable=self._rank or not pending) as bar:

            def done(draw: Request, reply: Reply) -> None:
                replies[draw] = reply
                if reply.finish_reason != FAILED:
                    self._saved += 1
                    store.add(keys[draw], reply)
                bar.update()
                if len(replies) >= _FAILURES_WITHOUT_A_REPLY:
                    self._require(self._saved > 0, "this run")

            if pending:
                self._backend.ask(pending, done)
        answered = {draw.task_name for draw in draws if replies[draw].finish_reason != FAILED}
        for task in self._tasks:
            self._require(task in answered, task)
        return replies

    def _require(self, any_reply: bool, what: str) -> None:
        if not any_reply:
            last = self._backend.last_failure
            raise ClaimTasksError(f"Every request of {what} failed, so it has no score: {last}")

    def _open(self) -> ReplyStore:
        asked = [task.asked for task in self._tasks.values()]
        model = asked[0].model
        if self._is_cached:
            return ReplyStore(Path(self._lm.cache_db), model.place)
        run = fingerprint([model.name, model.settings, sorted(each.signature for each in asked)])
        path = cache_folder() / "unfinished" / f"{run}_rank{self._rank}.db"
        try:
            self._in_use = FileLock(path.with_suffix(".lock"), timeout=0)
            self._in_use.acquire()
        except Timeout:  # The same command is running now, which is not an unfinished run.
            path = path.with_name(f"{uuid.uuid4().hex}_rank{self._rank}.db")
        except OSError:  # The store says what is wrong with the folder.
            pass
        return ReplyStore(path, model.place)

    def _known(self, store: ReplyStore, keys: Mapping[Request, str]) -> dict[str, Reply]:
        known, elsewhere = store.find(set(keys.values()))
        if self._is_cached and len(self._lm.dbdict):
            lacking = [draw for draw, key in keys.items() if key not in known]
            old = old_keys(self._backend, self._tasks, lacking)
            if adopted := store.adopt({keys[draw]: key for draw, key in old.items()}):
                known |= adopted
                log.warning(
                    "%d replies are from a format 1 cache, which recorded no address, finish "
                    "reason or token count. They are taken to be this model's.",
                    len(adopted),
                )
        for place, count in elsewhere.most_common(1):
            log.warning(
                "%s holds %d of these replies from %s at %s, and they will be asked for again. If "
                "that is the very same model, stop now and add %s",
                *(store.path, count, self._backend.model_name, place),
                flag("model_id", json.dumps(place)),
            )
        return known

    def stopped(self) -> None:
        """Keep the replies, and say how to go on from them."""
        if self._store and self._saved and not self._is_cached:
            log.error(
                "The %d finished replies are saved, and the same command goes on from them. So "
                "does a changed one with --use_cache %s",
                *(self._saved, str(self._store.path).rpartition("_rank")[0]),
            )
        self._close(lambda store: store.close() if self._saved else store.forget())

    def finished(self) -> None:
        """The results are safe, so that no later run may take these replies for its own."""
        # The first process writes the results, and so it clears up for those that share its disk.
        is_for_the_first = self._rank and self._rank == int(os.environ.get("LOCAL_RANK", 0))
        self._close(ReplyStore.close if is_for_the_first else self._forget_all_ranks)

    def _forget_all_ranks(self, store: ReplyStore) -> None:
        store.forget()
        run = store.path.name.rpartition("_rank")[0]
        place = next(iter(self._tasks.values())).asked.model.place
        for path in () if self._rank else store.path.parent.glob(f"{run}_rank[1-9]*.db"):
            ReplyStore(path, place).forget()

    def _close(self, close_unfinished: Callable[[ReplyStore], None]) -> None:
        if self._store:
            (ReplyStore.close if self._is_cached else close_unfinished)(self._store)
        if self._in_use and self._in_use.is_locked:
            Path(self._in_use.lock_file).unlink(missing_ok=True)
            self._in_use.release()
        self._store = None
