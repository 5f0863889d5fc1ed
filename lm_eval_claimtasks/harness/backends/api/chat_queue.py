"""The requests that are still to be sent, with each image encoded once and ahead of its use."""

import os
import threading
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends.api.chat_messages import Messages, chat_messages, data_url
from lm_eval_claimtasks.harness.backends.api.prompt_caching import shared_prefixes
from lm_eval_claimtasks.harness.requests.request import Request

_REQUESTS_AHEAD = 8


@dataclass(frozen=True)
class Conversation:
    """A request, with what its follow-up needs too."""

    first: Request
    urls: Mapping[Picture, str]
    breakpoints: Sequence[int]

    def messages(self, request: Request) -> Messages | None:
        return chat_messages(request, self.urls, self.breakpoints)


class ChatQueue:
    """For several threads to take from. It holds only the images of the next few requests.

    With explicit prompt caching, the first request with a shared prefix goes ahead of the others:
    sent side by side, each would miss the provider's cache and pay for writing to it.
    """

    def __init__(self, requests: Sequence[Request], workers: int) -> None:
        self._ready = deque(requests)
        self._prefixes = shared_prefixes(requests)
        self._written: set[int] = set()
        self._held_back: dict[int, list[Request]] = {}
        """By the key of the prefix that is being written."""
        self._is_closed = False
        self._changed = threading.Condition()
        self._encoders = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
        room = max((len(request.pictures) for request in requests), default=0) + 2 * _REQUESTS_AHEAD
        if self._prefixes:  # Each worker may be writing a prefix whose image is needed again.
            room += 2 * workers
        self._encoding = lru_cache(room)(self._encode)

    def close(self) -> None:
        """From now on, `take` returns None."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        self._encoders.shutdown(wait=False)

    def take(self) -> Conversation | None:
        """The next request, or None at the end. Call `release` once it has been answered."""
        with self._changed:
            request = self._next_request()
            if request is None:
                return None
            encodings = {picture: self._encoding(picture) for picture in request.pictures}
            for upcoming in islice(self._ready, _REQUESTS_AHEAD - 1):
                for picture in upcoming.pictures:
                    self._encoding(picture)
        urls = {picture: encoding.result() for picture, encoding in encodings.items()}
        breakpoints = [prefix.last_piece for prefix in self._prefixes.get(request, ())]
        return Conversation(request, urls, breakpoints)

    def release(self, request: Request) -> None:
        """Queue the requests that were held back until this one had written its prefixes."""
        with self._changed:
            for key in self._unwritten(request):
                self._written.add(key)
                self._ready.extendleft(reversed(self._held_back.pop(key)))
                self._changed.notify_all()

    def _next_request(self) -> Request | None:
        while not self._is_closed and (self._ready or self._held_back):
            if not self._ready:
                self._changed.wait()
                continue
            request = self._ready.popleft()
            unwritten = self._unwritten(request)
            if being_written := [key for key in unwritten if key in self._held_back]:
                self._held_back[being_written[0]].append(request)
                continue
            self._held_back |= {key: [] for key in unwritten}
            return request
        return None

    def _unwritten(self, request: Request) -> list[int]:
        prefixes = self._prefixes.get(request, ())
        return [prefix.key for prefix in prefixes if prefix.key not in self._written]

    def _encode(self, picture: Picture) -> Future[str]:
        return self._encoders.submit(data_url, picture)
