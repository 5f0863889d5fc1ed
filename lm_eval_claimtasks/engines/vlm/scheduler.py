"""Decide which sequences are prefilled, which prefixes they reuse, and which are preempted."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from lm_eval_claimtasks.engines.batching import Admission
from lm_eval_claimtasks.engines.vlm.kv_cache import Allocation, KVCache
from lm_eval_claimtasks.engines.vlm.model_runner import ModelRunner
from lm_eval_claimtasks.engines.vlm.prefix_cache import PrefixCache
from lm_eval_claimtasks.engines.vlm.prompter import Prompt
from lm_eval_claimtasks.engines.vlm.sampler import Sampler
from lm_eval_claimtasks.engines.vlm.sequences import CacheEntry, StopCriteria, TokenSequence

# A sequence's allocation grows by this many tokens at a time. Each growth compacts the cache.
_GROWTH_TOKENS = 256
# Admission stops short of a full cache, so that gaps are found and sequences can grow.
_MAX_FILL = 0.9


@dataclass(frozen=True)
class Budget:
    prefill_tokens: int
    """In one step. A longer prompt is prefilled alone."""
    recurrent_states: int | None
    """Of sequences and checkpoints together. None for a model without recurrent layers."""


@dataclass
class _Waiting:
    sequence: TokenSequence
    first_turn: CacheEntry | None = None
    """For a follow-up: the finished sequence that it continues, which stays cached until then."""


class Scheduler:
    def __init__(
        self,
        runner: ModelRunner,
        kv_cache: KVCache,
        stop_criteria: StopCriteria,
        budget: Budget,
        while_running: Callable[[], None],
    ) -> None:
        """`while_running` is called after a forward pass is launched, before it is awaited."""
        self._runner = runner
        self._kv_cache = kv_cache
        self._stop_criteria = stop_criteria
        self._budget = budget
        self._while_running = while_running
        self._sampler = Sampler()
        self._prefixes = PrefixCache(
            kv_cache, needs_checkpoints=budget.recurrent_states is not None
        )
        self._decoding: list[CacheEntry] = []
        self._prefilling: list[CacheEntry] = []
        """Admitted for the next step."""
        self._waiting: deque[_Waiting] = deque()
        """Preempted sequences and follow-ups. They are admitted before any new prompt."""

    def __len__(self) -> int:
        return len(self._decoding) + len(self._prefilling) + len(self._waiting)

    def add(self, item: Prompt) -> Admission:
        admission = self._admit_waiting()
        if admission is Admission.ADDED:
            admission = self._admit(TokenSequence(item), None)
        return admission

    def add_follow_up(self, prompt: Prompt, first_turn: CacheEntry) -> None:
        """`first_turn` must be the entry that `step` has just yielded."""
        self._waiting.append(_Waiting(TokenSequence(prompt), first_turn))

    def step(self) -> Iterator[CacheEntry]:
        """Generate one token for each admitted sequence, and yield those that are finished."""
        self._admit_waiting()
        if new := [entry.allocation for entry in self._prefilling]:
            held = {entry.allocation for entry in self._held()}
            self._kv_cache.place(new, held.difference(new))
        entries = self._decoding + self._prefilling
        logits = self._runner.logits(self._decoding, self._prefilling)
        self._while_running()
        tokens = self._sampler.next_tokens([entry.sequence for entry in entries], logits)
        self._decoding, self._prefilling = [], []
        for entry, token in zip(entries, tokens, strict=True):
            sequence = entry.sequence
            entry.prefix_source = None
            entry.allocation.stored = sequence.length
            sequence.append(token)
            if self._stop_criteria.has_stopped(sequence):
                yield entry
            elif sequence.length >= sequence.max_length:
                sequence.cut_off = True
                yield entry
            else:
                self._decoding.append(entry)
        self._release_finished_replies()
        if any(entry.sequence.length > entry.allocation.capacity for entry in self._decoding):
            self._grow_allocations()

    def _admit_waiting(self) -> Admission:
        """ADDED means that no sequence is left waiting."""
        while self._waiting:
            admission = self._admit(self._waiting[0].sequence, self._waiting[0].first_turn)
            if admission is not Admission.ADDED:
                return admission
            self._waiting.popleft()
        return Admission.ADDED

    def _admit(self, sequence: TokenSequence, first_turn: CacheEntry | None) -> Admission:
        entry = CacheEntry(sequence, Allocation(_capacity_for(sequence)))
        self._prefixes.match(entry, first_turn)
        prefill_tokens = sum(each.prefill_length for each in (*self._prefilling, entry))
        if self._prefilling and prefill_tokens > self._budget.prefill_tokens:
            return Admission.NEXT_STEP
        if not self._fits(entry):
            if self._decoding or self._prefilling:
                return Admission.FULL
            self._release_first_turns(entry)
        self._prefilling.append(entry)
        if first_turn is None:  # A follow-up would displace the prefix that new prompts need.
            self._prefixes.add(entry)
        return Admission.ADDED

    def _fits(self, entry: CacheEntry) -> bool:
        held = self._held() | {entry}
        if _total_capacity(held) > _MAX_FILL * self._kv_cache.size:
            return False
        if self._budget.recurrent_states is None:
            return True
        checkpoints = {checkpoint for each in held for checkpoint in each.checkpoints}
        # During its prefill, a sequence has its state from before its newest token as well.
        states = len(checkpoints) + len(self._decoding) + 2 * (len(self._prefilling) + 1)
        return states <= self._budget.recurrent_states

    def _release_first_turns(self, entry: CacheEntry) -> None:
        """Make room for `entry`. The follow-ups that lose their first turn prefill it again."""
        for waiting in reversed(self._waiting):
            if waiting.sequence is entry.sequence or self._fits(entry):
                return
            waiting.first_turn = None

    def _release_finished_replies(self) -> None:
        """Only the prompt of a finished sequence can be a prefix, unless a follow-up awaits."""
        first_turns = {waiting.first_turn for waiting in self._waiting}
        for entry in self._prefixes.entries():
            if entry not in first_turns and entry not in self._decoding:
                entry.keep_only_prompt()

    def _grow_allocations(self) -> None:
        for entry in self._decoding:
            entry.allocation.capacity = _capacity_for(entry.sequence)
        while len(self._decoding) > 1 and _total_capacity(self._held()) > self._kv_cache.size:
            self._preempt(self._decoding.pop())
        self._kv_cache.compact([entry.allocation for entry in self._held()])

    def _preempt(self, entry: CacheEntry) -> None:
        """The sequence keeps its tokens, and is prefilled again when there is room."""
        entry.keep_only_prompt()
        self._waiting.appendleft(_Waiting(entry.sequence))

    def _held(self) -> set[CacheEntry]:
        """The entries whose slots must not be overwritten."""
        held = {*self._decoding, *self._prefilling, *self._prefixes.entries()}
        held.update(entry.prefix_source for entry in self._prefilling if entry.prefix_source)
        held.update(waiting.first_turn for waiting in self._waiting if waiting.first_turn)
        return held


def _capacity_for(sequence: TokenSequence) -> int:
    return min(sequence.length + _GROWTH_TOKENS, sequence.max_length)


def _total_capacity(entries: set[CacheEntry]) -> int:
    return sum(entry.allocation.capacity for entry in entries)
