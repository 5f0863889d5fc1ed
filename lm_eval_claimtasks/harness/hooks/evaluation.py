"""A run that has any of our tasks: its checks, the routing of its requests, and its end."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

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
    """Takes the model's place in `evaluate`, and passes on all but `generate_until`."""

    def __init__(self, lm: Any, answering: Answering) -> None:
        self._lm, self._answering = lm, answering

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lm, name)

    def generate_until(self, requests: Sequence[Any]) -> list[str]:
        # A backend takes a whole call for text, and drops its images, if the first request is text.
        calls: dict[int, list[int]] = {}
        for index, request in enumerate(requests):
            kind = 0 if isinstance(request, Request) else len(request.args)
            calls.setdefault(kind, []).append(index)
        texts: dict[int, str] = {}
        for kind, indices in sorted(calls.items()):
            answer = self._lm.generate_until if kind else self._answering.texts
            texts.update(zip(indices, answer([requests[i] for i in indices]), strict=True))
        return [texts[index] for index in range(len(requests))]


def supervise(
    evaluate: Callable[[Any], Any],
    lm: Any,
    ours: Mapping[str, ClaimTask],
    invocation: Invocation,
    at_the_end: ExitStack,
    saves_files: bool,
) -> Any:
    """The run is unfinished, and its replies are kept, until `at_the_end` closes with no error."""
    backend = backend_for(lm, invocation)
    backend.tolerates_failures = all(task.options.count_failed_as_wrong for task in ours.values())
    require_writable(invocation.tracker, ours)
    saved = SavedReplies(lm, backend, ours)
    answering = Answering(saved, backend, ours)
    at_the_end.enter_context(_unfinished(saved))
    with ExitStack() as running:
        running.enter_context(backend.templating())
        for task in ours.values():
            running.enter_context(task.supervised_by(backend))
        results = evaluate(_Router(lm, answering))
    if results is not None:  # Only the first process has any.
        finish_results(results, ours, backend)
        if saves_files:
            at_the_end.enter_context(require_saved(invocation.tracker, results))
    return results


@contextmanager
def _unfinished(saved: SavedReplies) -> Iterator[None]:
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
    """As on Ctrl-C, so that the replies in flight can still arrive. A scheduler sends it."""

    def stop(number: int, _frame: object) -> NoReturn:
        raise Stopped(number)

    is_free = signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    with ExitStack() as restoring:
        if is_free and threading.current_thread() is threading.main_thread():
            restoring.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield
