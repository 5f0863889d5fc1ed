"""Replies for a run's requests: from its cache where they are, else from the model."""

import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from lm_eval.api.model import CachingLM
from tqdm import tqdm

from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.core.options import flag
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.format_1.reply_cache import old_keys
from lm_eval_claimtasks.harness.replies.reply_store import ReplyStore
from lm_eval_claimtasks.harness.replies.unfinished import Unfinished, take_over
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask

_FAILURES_IN_A_ROW = 50


class Answering:
    def __init__(self, lm: Any, backend: Backend, tasks: Mapping[str, ClaimTask]) -> None:
        self._lm, self._backend, self._tasks = lm, backend, tasks
        self._rank = lm.rank or int(os.environ.get("LOCAL_RANK", 0))
        self._store: ReplyStore | None = None
        self._unfinished: Unfinished | None = None
        self._saved = self._resumed = self._failed_in_a_row = 0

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
        self._saved = self._resumed = len(replies)
        if replies and not self._unfinished:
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
                bar.update()
                if reply.finish_reason != FAILED:
                    self._saved, self._failed_in_a_row = self._saved + 1, 0
                    store.add(keys[draw], reply)
                    return
                self._failed_in_a_row += 1
                if self._failed_in_a_row > max(_FAILURES_IN_A_ROW, self._saved):
                    self._refuse(f"{self._failed_in_a_row:,} requests in a row")

            if pending:
                self._backend.ask(pending, done)
        answered = {draw.task_name for draw in draws if replies[draw].finish_reason != FAILED}
        for task in self._tasks.keys() - answered:
            self._refuse(f"Every request of {task}")
        return replies

    def _refuse(self, what: str) -> None:
        raise ClaimTasksError(f"{what} failed, so there is no score: {self._backend.last_failure}")

    def _open(self) -> ReplyStore:
        asked = [task.asked for task in self._tasks.values()]
        if isinstance(self._lm, CachingLM):
            return ReplyStore(Path(self._lm.cache_db), asked[0].model.place)
        self._unfinished = Unfinished(asked, self._rank)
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
            if self._saved:
                is_known = self._store and self._store.place
                log.error(
                    "%d finished replies are saved%s. Any command gets them with --use_cache %s",
                    self._saved,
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
