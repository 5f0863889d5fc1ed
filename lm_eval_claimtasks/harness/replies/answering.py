"""Replies for a run's requests and their follow-ups: saved ones, or else the model's."""

import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tqdm import tqdm

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import FAILED, Reply
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.replies.saved_replies import SavedReplies
from lm_eval_claimtasks.harness.replies.wanted_replies import entry_key
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.task import ClaimTask
from lm_eval_claimtasks.scoring.label_probabilities import label_probabilities
from lm_eval_claimtasks.scoring.labels import read_turn

_FAILURES_IN_A_ROW = 50


class Answering:
    def __init__(
        self, saved: SavedReplies, backend: Backend, tasks: Mapping[str, ClaimTask]
    ) -> None:
        self._saved, self._backend, self._tasks = saved, backend, tasks
        self._replies: dict[Request, Reply] = {}
        """By first request. A follow-up's reply is inside that of the request which it follows."""
        self._lock = threading.Lock()
        self._failed_in_a_row = 0

    def texts(self, requests: Sequence[Request]) -> list[str]:
        """Each request's first reply.

        The harness lists a request once for each repeat, and may add copies so that all its
        processes have the same number. Each listing after the first becomes a draw of its own.
        """
        listed: Counter[Request] = Counter()
        draws = []
        for request in requests:
            if listed[request]:
                draws.append(replace(request, draw=listed[request] % request.repeats))
            else:
                draws.append(request)
            listed[request] += 1
        self._ask_model(self._not_saved(draws))
        self._require_a_reply_for_each_task(draws)
        for request, draw in zip(requests, draws, strict=True):
            if len(request.replies) < request.repeats:
                request.replies.append(self._replies[draw])
        return [self._replies[draw].text for draw in draws]

    def _not_saved(self, requests: Sequence[Request]) -> list[Request]:
        """Take the saved replies and follow-ups, and return the requests that are left to ask."""
        found = self._saved.find({request: self._key(request) for request in requests})
        follow_ups = []
        for request, reply in found.items():
            if follow_up := self._keep(request, replace(reply, resumed=True)):
                follow_ups.append(follow_up)
        left = [request for request in requests if request not in found]
        return [*self._not_saved(follow_ups), *left] if follow_ups else left

    def _ask_model(self, requests: Sequence[Request]) -> None:
        if not requests:
            return
        with tqdm(total=len(requests), desc="Answering", disable=bool(self._saved.rank)) as bar:

            def done(request: Request, reply: Reply) -> Request | None:
                with self._lock:  # An API backend calls from several threads.
                    follow_up = self._receive(request, reply)
                    if not follow_up:
                        bar.update()
                    return follow_up

            self._backend.ask(requests, done)

    def _receive(self, request: Request, reply: Reply) -> Request | None:
        if reply.finish_reason == FAILED:
            self._failed_in_a_row += 1
            if self._failed_in_a_row > max(_FAILURES_IN_A_ROW, self._saved.count):
                self._refuse(f"{self._failed_in_a_row:,} requests in a row")
        else:
            self._failed_in_a_row = 0
            if request.decoding.logprobs:
                reply = self._with_probabilities(request, reply)
            self._saved.add(entry_key(self._key(request), request, reply), reply)
        return self._keep(request, reply)

    def _keep(self, request: Request, reply: Reply) -> Request | None:
        """Returns the follow-up that the reply calls for, if any."""
        if first := request.follows:
            self._replies[first] = replace(self._replies[first], follow_up=reply)
            return None
        self._replies[request] = reply
        return self._tasks[request.task_name].follow_up(request, reply)

    def _with_probabilities(self, request: Request, reply: Reply) -> Reply:
        if reply.text and not reply.tokens:
            raise ClaimTasksError(
                f"{self._backend.model_name} replied without log-probabilities, so logprobs=True "
                "cannot take effect. Take it out of --gen_kwargs. To get probabilities from vote "
                "shares instead, set `repeats` in the task's YAML and a temperature above 0."
            )
        answers = self._tasks[request.task_name].spec.setting.answers
        reading = read_turn(reply, answers, is_follow_up=request.follows is not None)
        probabilities = None
        if reading.label and reply.tokens:
            probabilities = label_probabilities(reply.tokens, reading, answers)
        return replace(reply, tokens=None, probabilities=probabilities)

    def _key(self, request: Request) -> str:
        asked = self._tasks[request.task_name].asked
        return asked.reply_key(self._backend.prompt_key(request), request.image_keys, request.draw)

    def _require_a_reply_for_each_task(self, draws: Sequence[Request]) -> None:
        answered = {d.task_name for d in draws if self._replies[d].finish_reason != FAILED}
        for task in self._tasks.keys() - answered:
            self._refuse(f"Every request of {task}")

    def _refuse(self, what: str) -> None:
        raise ClaimTasksError(f"{what} failed, so there is no score: {self._backend.last_failure}")
