"""A run that has any of our tasks: its checks, the routing of its requests, and its end."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from more_itertools import map_reduce

from lm_eval_claimtasks.core.errors import Stopped
from lm_eval_claimtasks.harness.backends.choice import backend_for
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.replies.answering import Answering
from lm_eval_claimtasks.harness.replies.saved_replies import SavedReplies
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.finishing import finish_results
from lm_eval_claimtasks.harness.results.output_files import require_saved, require_writable
from lm_eval_claimtasks.harness.task import ClaimTask


class _Router:
    """Takes the model's place in `evaluate`. Our requests go to `answer`, the rest to the model."""

    def __init__(self, lm: Any, answer: Callable[[Sequence[Request]], list[str]]) -> None:
        self._lm, self._answer = lm, answer

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        texts: dict[int, str] = {}
        ours = [index for index, request in enumerate(requests) if isinstance(request, Request)]
        if ours:
            texts.update(zip(ours, self._answer([requests[i] for i in ours]), strict=True))
        # Requests with images have a third argument. A stock backend drops all images if the first
        # request of a call has none, so the two kinds go in separate calls.
        others = [index for index in range(len(requests)) if index not in texts]
        for indices in map_reduce(others, lambda index: len(requests[index].args)).values():
            replies = self._lm.generate_until([requests[i] for i in indices])
            texts.update(zip(indices, replies, strict=True))
        return [texts[index] for index in range(len(requests))]


def supervise(
    evaluate: Callable[..., Any],
    lm: Any,
    ours: Mapping[str, ClaimTask],
    invocation: Invocation,
    at_the_end: ExitStack,
    saves_files: bool,
) -> Any:
    """Run the harness's `evaluate`, with our tasks' requests answered and saved by the pack.

    The run counts as unfinished, and keeps its replies, until `at_the_end` closes with no error.
    """
    backend = backend_for(lm, invocation)
    backend.tolerates_failures = all(task.options.count_failed_as_wrong for task in ours.values())
    require_writable(invocation.tracker, ours)
    saved = SavedReplies(lm, backend, ours)
    answering = Answering(saved, backend, ours)

    def answer(requests: Sequence[Request]) -> list[str]:
        texts = answering.texts(requests)
        saved.all_received()
        return texts

    at_the_end.enter_context(_keeping_replies_on_error(saved))
    with ExitStack() as running:
        running.enter_context(backend.templating())
        for task in ours.values():
            running.enter_context(task.supervised_by(backend))
        results = evaluate(lm=_Router(lm, answer))
    if results is not None:  # Only the first process has any.
        finish_results(results, ours, backend)
        if saves_files:
            at_the_end.enter_context(require_saved(invocation.tracker, results))
    return results


@contextmanager
def _keeping_replies_on_error(saved: SavedReplies) -> Iterator[None]:
    try:
        with _stopping_on_sigterm():
            yield
    except BaseException as error:
        saved.stopped()
        if type(error) is KeyboardInterrupt:
            raise Stopped(signal.SIGINT) from None
        raise
    saved.finished()


@contextmanager
def _stopping_on_sigterm() -> Iterator[None]:
    """Handle a scheduler's SIGTERM like Ctrl-C, so that the replies in flight are still saved."""

    def stop(number: int, _frame: object) -> NoReturn:
        raise Stopped(number)

    has_own_handler = signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL
    if has_own_handler or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
