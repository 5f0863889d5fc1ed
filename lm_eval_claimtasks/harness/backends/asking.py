"""Order and group requests, and put them to a model that offers only `generate_until`."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from more_itertools import map_reduce

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.requests.visuals import Visuals

Done = Callable[[Request, Reply], Request | None]
"""Takes a finished reply. It may return a follow-up request, which must be answered in turn."""


def by_evidence(requests: Iterable[Request]) -> list[Request]:
    """Make requests on the same evidence adjacent, across tasks, so that caches are hit."""
    groups = map_reduce(requests, _evidence)
    return [request for group in groups.values() for request in group]


def _evidence(request: Request) -> tuple[str, ...]:
    return request.image_keys or (request.doc.get("table", ""), request.doc.get("context", ""))


def kind_of(request: Any) -> tuple[int, str]:
    """Equal for requests that can share a call, where the first one's settings apply to all."""
    settings = {name: value for name, value in request.args[1].items() if name != "seed"}
    return len(request.args), repr(settings)


def ask_for_text(lm: Any, requests: Sequence[Request], done: Done) -> None:
    """One `generate_until` call, for requests of one kind."""
    hook = _EarlyReplies(requests, done)
    with overridden(lm, "cache_hook", hook):
        texts = lm.generate_until(list(requests))
    if len(texts) != len(requests) or not all(isinstance(text, str) for text in texts):
        raise ClaimTasksError(
            f"{type(lm).__name__}.generate_until must return one string for each of its "
            f"{len(requests)} requests, in their order."
        )
    for request, text in zip(requests, texts, strict=True):
        if request not in hook.answered:
            done(request, Reply(text))


class _EarlyReplies:
    """Takes the place of the harness's cache hook, to which a model reports replies as they come.

    The harness's image backends report a reply without its images. That matches no request here,
    so such a reply is taken when the call returns.
    """

    def __init__(self, requests: Iterable[Request], done: Done) -> None:
        self.answered: set[Request] = set()
        self._done = done
        self._waiting: dict[tuple[str, ...], deque[Request]] = defaultdict(deque)
        for request in requests:
            self._waiting[_prompt_and_images(request.args)].append(request)

    def add_partial(self, _method: str, args: Sequence[Any], text: str) -> None:
        waiting = self._waiting[_prompt_and_images(args)]
        if waiting and isinstance(text, str):
            request = waiting.popleft()
            self.answered.add(request)
            self._done(request, Reply(text))


def _prompt_and_images(args: Sequence[Any]) -> tuple[str, ...]:
    pictures = args[2].pictures if len(args) > 2 and isinstance(args[2], Visuals) else ()
    return str(args[0]), *(picture.key for picture in pictures)
