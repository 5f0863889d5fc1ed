"""A run that has any of our tasks: routing its requests, and finishing its results."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval_claimtasks.errors import log
from lm_eval_claimtasks.harness.backend import Backend
from lm_eval_claimtasks.harness.chat_api import FailedReply
from lm_eval_claimtasks.harness.outputs import finish_results
from lm_eval_claimtasks.harness.task import ClaimTask


class _Router:
    """Takes the model's place in `evaluate`, and passes on all but `generate_until`."""

    def __init__(self, lm: Any, backend: Backend, ours: Mapping[str, ClaimTask]) -> None:
        self.failures = dict.fromkeys(ours, 0)
        self._lm, self._backend = lm, backend

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        # A backend takes a whole call for text, and drops its images, if the first request is text.
        calls: dict[int, list[int]] = {}
        for index, request in enumerate(requests):
            kind = 0 if request.task_name in self.failures else len(request.args)
            calls.setdefault(kind, []).append(index)
        replies: dict[int, str] = {}
        for kind, indices in sorted(calls.items()):
            answer = self._lm.generate_until if kind else self._backend.answer
            replies.update(zip(indices, answer([requests[i] for i in indices]), strict=True))
        for index, reply in replies.items():
            if isinstance(reply, FailedReply):
                self.failures[requests[index].task_name] += 1
        return [replies[index] for index in range(len(requests))]


def supervise(evaluate: Callable[[Any], Any], lm: Any, ours: Mapping[str, ClaimTask]) -> Any:
    backend = Backend(lm, all(task.options.count_failed_as_wrong for task in ours.values()))
    router = _Router(lm, backend, ours)
    for task in ours.values():
        task.backend = backend
    try:
        results = evaluate(router)
    except BaseException:
        if saved := backend.store.rescue(lm.rank or int(os.environ.get("LOCAL_RANK", 0))):
            log.error("The finished replies are saved. To go on from them: --use_cache %s", saved)
        raise
    if results is not None:  # Only the first rank has any.
        finish_results(results, ours, backend, router.failures)
    return results
