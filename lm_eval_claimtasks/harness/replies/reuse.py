"""Which saved entries a run may reuse, and its warnings about the others."""

import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from more_itertools import map_reduce

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.harness.replies.origin import Origin
from lm_eval_claimtasks.harness.replies.reply_store import Entry

_parse_origin = cache(Origin.parse)


@dataclass(frozen=True)
class Reuse:
    origin: Origin
    """This run's."""
    former_place: str | None
    """The place under which version 0.2.0 saved the same local model's replies."""
    is_identifiable: bool
    """Whether other weights would show as another origin, or as another name in the responses."""
    is_vouched_for: bool
    """Whether the user gave `--use_cache` or `claimtasks_model_id`."""

    @property
    def is_allowed(self) -> bool:
        return self.is_identifiable or self.is_vouched_for

    def usable(self, entries: Iterable[Entry]) -> list[Entry]:
        """One entry for each key. The run's own origin comes before an older one."""
        if not self.is_allowed:
            return []
        chosen: dict[str, Entry] = {}
        for entry in entries:
            origin = _parse_origin(entry.origin)
            if origin == self.origin or (self._is_older_form(origin) and entry.key not in chosen):
                chosen[entry.key] = entry
        return list(chosen.values())

    def lacks_weights(self, entry: Entry) -> bool:
        return self.origin.weights is not None and _parse_origin(entry.origin).weights is None

    def _is_older_form(self, origin: Origin) -> bool:
        if origin.weights is not None:
            return False
        if origin.place == self.origin.place:
            return self.is_vouched_for
        return origin.place == self.former_place

    def origins_at_this_place(self, entries: Iterable[Entry]) -> dict[Origin, list[Entry]]:
        by_origin = map_reduce(entries, lambda entry: _parse_origin(entry.origin))
        return {each: found for each, found in by_origin.items() if each.place == self.origin.place}

    def explain_unused(self, model: str, unused: Sequence[tuple[Entry, str | None]]) -> None:
        """Warn of saved replies that will be asked for again, and name a flag that reuses them.

        An entry from an unfinished run comes with the `--use_cache` value that names its file.
        Each warning covers the largest set of entries that one flag would make usable.
        """
        counts = Counter((_parse_origin(entry.origin), prefix) for entry, prefix in unused)
        unvouched, elsewhere = [], []
        for (origin, prefix), count in counts.most_common():
            if prefix and origin in (self.origin, Origin(self.origin.place)):
                unvouched.append((count, prefix))
            elif origin.place:
                elsewhere.append((count, origin))
        if elsewhere:
            count, origin = elsewhere[0]
            log.warning(
                "%d of these replies are saved from %s at %s, but this run's model is at %s, so "
                "they will be asked for again. If it is the same model, stop now and add %s",
                count,
                model,
                origin,
                str(self.origin) or "an unknown place",
                origin.as_flag(),
            )
        if unvouched:
            count, prefix = unvouched[0]
            log.warning(
                "%d of these replies are saved from an unfinished run, but nothing shows that %s "
                "still has the same weights, so they will be asked for again. Runs that set "
                "claimtasks_model_id from the start resume by themselves. If it is the same model, "
                "stop now and add %s",
                count,
                model,
                use_cache_flag(prefix),
            )


def use_cache_flag(prefix: str) -> str:
    return shlex.join(["--use_cache", prefix])
