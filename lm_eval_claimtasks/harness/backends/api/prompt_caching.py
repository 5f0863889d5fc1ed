"""The prompt prefixes that requests share, for a provider that caches only what is marked."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from lm_eval.models.api_models import JsonChatStr

from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends.api.chat_messages import turns_in_pieces
from lm_eval_claimtasks.harness.requests.request import Request

# OpenAI's limits.
_MOST_BREAKPOINTS = 4
_FEWEST_CACHED_TOKENS = 1024


class SharedPrefix(NamedTuple):
    last_piece: int
    key: int
    """A hash of all its pieces."""


def shared_prefixes(requests: Iterable[Request]) -> dict[Request, list[SharedPrefix]]:
    """For each request that asks for explicit caching: the prefixes to mark, shortest first.

    A prefix ends at the last line or image before the requests that share it start to differ.
    One that no other request has is not marked, since writing it costs more than sending it.
    """
    prefixes = {request: _prefixes(request) for request in requests if _is_explicit(request)}
    sharers = Counter(prefix.key for own in prefixes.values() for prefix in own)
    shared = {}
    for request, own in prefixes.items():
        # The last count is for the whole prompt. A prefix ends wherever the count drops.
        counts = [sharers[prefix.key] for prefix in own] + [1]
        ends = [prefix for index, prefix in enumerate(own) if counts[index] > counts[index + 1]]
        shared[request] = ends[-_MOST_BREAKPOINTS:]
    return shared


def _is_explicit(request: Request) -> bool:
    options = request.decoding.other.get("prompt_cache_options")
    is_chat = isinstance(request.prompt, JsonChatStr)
    return is_chat and isinstance(options, Mapping) and options.get("mode") == "explicit"


def _prefixes(request: Request) -> list[SharedPrefix]:
    """Each prefix that may be long enough to be cached, except the whole prompt."""
    prefixes = []
    number = key = most_tokens = 0
    for message, pieces in turns_in_pieces(request):
        for piece in pieces:
            if isinstance(piece, Picture):
                key = hash((key, message["role"], piece.key))
                most_tokens += _FEWEST_CACHED_TOKENS
            else:
                key = hash((key, message["role"], piece))
                most_tokens += len(piece)
            if most_tokens >= _FEWEST_CACHED_TOKENS:
                prefixes.append(SharedPrefix(number, key))
            number += 1
    return prefixes[:-1]
