"""Replies for a run's requests: from its cache where they are, else from the model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tqdm import tqdm

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.replies.saved_replies import SavedReplies
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask

_FAILURES_IN_A_ROW = 50


class Answering:
    def __init__(
        self, saved: SavedReplies, backend: Backend, tasks: Mapping[str, ClaimTask]
    ) -> None:
        self._saved, self._backend, self._tasks = saved, backend, tasks
        self._failed_in_a_row = 0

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
        replies = self._saved.find(keys)
        pending = [draw for draw in draws if draw not in replies]
        with tqdm(
            total=len(pending), desc="Answering", disable=self._saved.rank or not pending
        ) as bar:

            def done(draw: Request, reply: Reply) -> None:
                replies[draw] = reply
                bar.update()
                if reply.finish_reason != FAILED:
                    self._failed_in_a_row = 0
                    self._saved.add(keys[draw], reply)
                    return
                self._failed_in_a_row += 1
                if self._failed_in_a_row > max(_FAILURES_IN_A_ROW, self._saved.count):
                    self._refuse(f"{self._failed_in_a_row:,} requests in a row")

            if pending:
                self._backend.ask(pending, done)
        answered = {draw.task_name for draw in draws if replies[draw].finish_reason != FAILED}
        for task in self._tasks.keys() - answered:
            self._refuse(f"Every request of {task}")
        return replies

    def _refuse(self, what: str) -> None:
        raise ClaimTasksError(f"{what} failed, so there is no score: {self._backend.last_failure}")
