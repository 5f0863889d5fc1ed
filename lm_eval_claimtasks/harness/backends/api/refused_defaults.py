"""Settings that are only our defaults, and that the server turns out to refuse."""

import re
import threading
from collections.abc import Collection

from lm_eval_claimtasks.core.decoding import LIMIT_NAMES, Decoding
from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.files.retries import Failure
from lm_eval_claimtasks.harness.adapter.api_models import APIModel
from lm_eval_claimtasks.harness.backends.api.payloads import LIMIT_FIELDS, settings_sent

_BAD_REQUEST = (400, 422)
_DEFAULT_NAMED = re.compile(
    r"(?<![a-z])(temperature|seed|max_tokens|max_completion_tokens|stream_options|stream)"
)
# An error about the limit's value names its field too, but renaming the field would not fix that.
_UNKNOWN_FIELD = re.compile(
    "unsupported|n[o']t (be )?(support|permit|allow|accept)|unknown|unrecogni[sz]ed|unexpected"
    "|extra|deprecated|instead"
)
_CONSEQUENCES = {
    "temperature": "temperature 0, so it samples at its own default and replies are not greedy",
    "seed": "a seed, so none is sent",
    "max_tokens": "max_tokens as the name of the token limit",
    "max_completion_tokens": "max_completion_tokens as the name of the token limit",
    "stream": "requests that are not streamed, so replies are streamed",
    "stream_options": "stream_options, so token counts may be missing",
}


class RefusedDefaults:
    """Shared by all workers.

    An error may name a setting by chance, as when it quotes a claim about temperature. So a
    default counts as refused only if no request with it has been answered, and one without it has.
    """

    def __init__(self, api: APIModel, is_seed_chosen: bool) -> None:
        self._api, self._is_seed_chosen = api, is_seed_chosen
        self._refused: frozenset[str] = frozenset()
        self._accepted: frozenset[str] = frozenset()
        self._lock = threading.Lock()

    def applied_to(self, decoding: Decoding) -> Decoding:
        if not self._refused:
            return decoding
        return decoding.without(self._refused & self._defaults(decoding))

    def named_in(self, failure: Failure, decoding: Decoding) -> str | None:
        """The default to leave out at the next try, if the server seems to refuse one."""
        if failure.status not in _BAD_REQUEST:
            return None
        words = failure.cause.lower()
        sent = {*settings_sent(self._api, decoding), "stream"}
        candidates = (self._defaults(decoding) & sent) - decoding.refused - self._accepted
        is_limit_renamed = not decoding.refused.isdisjoint(LIMIT_FIELDS)
        would_lose_limit = is_limit_renamed and _has_chosen(decoding, LIMIT_NAMES)
        if would_lose_limit or not _UNKNOWN_FIELD.search(words):
            candidates -= set(LIMIT_FIELDS)
        return next((name for name in _DEFAULT_NAMED.findall(words) if name in candidates), None)

    def note_answered(self, decoding: Decoding) -> None:
        with self._lock:
            self._accepted |= self._defaults(decoding) - decoding.refused
            newly_refused = decoding.refused - self._refused
            self._refused |= newly_refused
        if not newly_refused:
            return
        refusals = [said for name, said in _CONSEQUENCES.items() if name in newly_refused]
        log.warning(
            "The server refuses these default settings: %s. The results record what was sent.",
            "; ".join(refusals),
        )

    def _defaults(self, decoding: Decoding) -> frozenset[str]:
        """The settings that the user has not asked for."""
        names = {name for name in LIMIT_FIELDS if name not in decoding.given}
        if decoding.temperature == 0 and not _has_chosen(decoding, ("temperature", "do_sample")):
            names.add("temperature")
        if "seed" not in decoding.given and not self._is_seed_chosen:
            names.add("seed")
        if not self._api.is_anthropic:  # Its streams have a format of their own.
            names |= {"stream", "stream_options"} - decoding.given.keys()
        return frozenset(names)


def _has_chosen(decoding: Decoding, names: Collection[str]) -> bool:
    return any(name in decoding.chosen for name in names)
