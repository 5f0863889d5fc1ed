"""Find the longest prefix of a new sequence that the caches already hold.

Keys and values can be reused up to any token. A recurrent layer's state cannot be rewound, so a
model with such layers saves checkpoints where later sequences will branch off, and a prefix
must end at one.
"""

from collections.abc import Hashable

from lm_eval_claimtasks.engines.vlm.kv_cache import KVCache
from lm_eval_claimtasks.engines.vlm.prompter import common_prefix_length
from lm_eval_claimtasks.engines.vlm.sequences import CacheEntry, Checkpoint

_MAX_ENTRIES = 8
_SHARE_OF_KV_CACHE = 0.25
# A checkpoint costs more than prefilling this many tokens again.
_MIN_CHECKPOINT_GAP = 16
# A follow-up may branch off just before the prompt's end: a chat template that opens a thinking
# block for the reply leaves it out of earlier turns.
_GENERATION_PROMPT_TOKENS = 8


class PrefixCache:
    """Keeps the latest prompt for each prefix key, so tasks with different shots can alternate."""

    def __init__(self, kv_cache: KVCache, needs_checkpoints: bool) -> None:
        self._kv_cache = kv_cache
        self._needs_checkpoints = needs_checkpoints
        self._latest: dict[Hashable, CacheEntry] = {}
        """The oldest first."""

    def entries(self) -> list[CacheEntry]:
        return list(self._latest.values())

    def add(self, entry: CacheEntry) -> None:
        key = entry.sequence.job.prefix_key
        self._latest.pop(key, None)
        self._latest[key] = entry
        while len(self._latest) > 1 and self._is_too_large():
            del self._latest[next(iter(self._latest))]

    def match(self, entry: CacheEntry, first_turn: CacheEntry | None) -> None:
        """Give a new entry its prefix, and the checkpoints that its prefill is to save."""
        # The newest token is never reused, because its logits are needed.
        wanted = entry.sequence.content_ids()[:-1]
        cached = {source: source.sequence.prompt.content_ids for source in self.entries()}
        if first_turn:
            cached[first_turn] = first_turn.sequence.content_ids()[: first_turn.allocation.stored]
        for source, content_ids in cached.items():
            length = common_prefix_length(wanted, content_ids)
            checkpoints = [each for each in source.checkpoints if each.length <= length]
            if self._needs_checkpoints:
                length = checkpoints[-1].length if checkpoints else 0
            if length > entry.prefix_length:
                entry.prefix_source = source
                entry.prefix_length = length
                entry.checkpoints = checkpoints
        if self._needs_checkpoints and not first_turn:
            _plan_checkpoints(entry)

    def _is_too_large(self) -> bool:
        tokens = sum(len(entry.sequence.prompt) for entry in self._latest.values())
        return len(self._latest) > _MAX_ENTRIES or tokens > _SHARE_OF_KV_CACHE * self._kv_cache.size


def _plan_checkpoints(entry: CacheEntry) -> None:
    prompt = entry.sequence.prompt
    previous = entry.prefix_length
    for length in sorted({*prompt.branch_points, len(prompt) - _GENERATION_PROMPT_TOKENS}):
        if previous + _MIN_CHECKPOINT_GAP <= length < len(prompt):
            entry.checkpoints.append(Checkpoint(length))
            previous = length
