"""The replies being written: which prompts join, what they reuse, and who waits for memory."""

from collections.abc import Callable, Hashable

from lm_eval_claimtasks.engines.batching import Admission
from lm_eval_claimtasks.engines.vlm.arena import Arena, Extent
from lm_eval_claimtasks.engines.vlm.choosing import Chooser
from lm_eval_claimtasks.engines.vlm.drafts import Draft, Endings, Written
from lm_eval_claimtasks.engines.vlm.passes import Passes, Row
from lm_eval_claimtasks.engines.vlm.prompts import Prompt

# A reply gets room for this many tokens at a time. Giving more moves every row.
_SPARE_TOKENS = 256
# Joining stops short of a full arena, so that a gap is found and a reply can grow.
_FILL = 0.9
_KEPT_STEMS = 8
_SHARE_FOR_STEMS = 0.25


class Batch:
    def __init__(
        self,
        passes: Passes,
        arena: Arena,
        endings: Endings,
        pass_tokens: int,
        meanwhile: Callable[[], None],
    ) -> None:
        """`meanwhile` is called when a pass has been launched, before its result is awaited."""
        self._meanwhile = meanwhile
        self._passes = passes
        self._arena = arena
        self._endings = endings
        self._pass_tokens = pass_tokens
        self._chooser = Chooser()
        self._running: list[Row] = []
        self._joining: list[Row] = []
        self._paused: list[Draft] = []
        """Gave up their memory to older replies, and will be read again."""
        self._stems: dict[Hashable, Row] = {}
        """The latest row of each lead, finished or not, so that tasks can take turns."""

    def __len__(self) -> int:
        return len(self._running) + len(self._joining) + len(self._paused)

    def add(self, item: Prompt) -> Admission:
        return Admission.FULL if self._paused else self._join(Draft(item))

    def step(self) -> list[tuple[int, Written]]:
        while self._paused and self._join(self._paused[0]) is Admission.ADDED:
            del self._paused[0]
        if new := [row.extent for row in self._joining]:
            self._arena.place(new, self._held() - set(new))
        rows = self._running + self._joining
        logits = self._passes.logits(self._running, self._joining)
        self._meanwhile()
        tokens = self._chooser.next_tokens([row.draft for row in rows], logits)
        self._running, self._joining, finished = [], [], []
        for row, token in zip(rows, tokens, strict=True):
            row.stem, row.extent.stored = None, row.draft.length
            row.draft.append(token)
            if written := self._endings.finish(row.draft):
                finished.append((row.draft.prompt.job.index, written))
                _keep_only_the_prompt(row)
            else:
                self._running.append(row)
        if any(row.draft.length > row.extent.room for row in self._running):
            self._make_room()
        return finished

    def _join(self, draft: Draft) -> Admission:
        row = Row(draft, Extent(_room_for(draft)))
        for stem in self._stems.values():
            if (shared := draft.prompt.shared_with(stem.draft.prompt)) > row.shared:
                row.stem, row.shared = stem, shared
        unread = sum(each.draft.length - each.shared for each in (*self._joining, row))
        if self._joining and unread > self._pass_tokens:
            return Admission.NEXT_STEP
        fits = self._used() + row.extent.room <= _FILL * self._arena.size
        if not fits and (self._running or self._joining):
            return Admission.FULL
        self._joining.append(row)
        self._keep_as_stem(row)
        return Admission.ADDED

    def _keep_as_stem(self, row: Row) -> None:
        lead, stems = row.draft.prompt.job.lead, self._stems
        stems.pop(lead, None)
        room = _SHARE_FOR_STEMS * self._arena.size - len(row.draft.prompt)
        while stems and (
            len(stems) >= _KEPT_STEMS or sum(len(s.draft.prompt) for s in stems.values()) > room
        ):
            del stems[next(iter(stems))]
        stems[lead] = row

    def _make_room(self) -> None:
        for row in self._running:
            row.extent.room = _room_for(row.draft)
        while len(self._running) > 1 and self._used() > self._arena.size:
            youngest = self._running.pop()
            self._paused.insert(0, youngest.draft)
            _keep_only_the_prompt(youngest)
        self._arena.pack(list(self._held()))

    def _held(self) -> set[Extent]:
        copied = [row.stem for row in self._joining if row.stem]
        rows = (*self._running, *self._joining, *self._stems.values(), *copied)
        return {row.extent for row in rows}

    def _used(self) -> int:
        return sum(extent.room for extent in self._held())


def _room_for(draft: Draft) -> int:
    return min(draft.length + _SPARE_TOKENS, draft.max_length)


def _keep_only_the_prompt(row: Row) -> None:
    """The row is no longer written, but may still be a stem."""
    row.extent.room = row.extent.stored = len(row.draft.prompt)
