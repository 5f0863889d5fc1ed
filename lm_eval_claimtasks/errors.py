"""The one error that users are meant to read."""

from collections.abc import Collection, Iterable
from itertools import islice


class ClaimTasksError(Exception):
    """A fault in the user's input or set-up. The message names the cause and the cure."""


def first_few(names: Collection[str], shown: int = 3, separator: str = ", ") -> str:
    more = f"{separator}and {len(names) - shown:,} more" if len(names) > shown else ""
    return separator.join(islice(names, shown)) + more


def refuse(problems: Iterable[str], what: str, cure: str) -> None:
    """Raise one error for all `problems`, if there are any, with their count and the first few."""
    if found := list(dict.fromkeys(problems)):
        listed = first_few(found, 5, "\n  ")
        raise ClaimTasksError(f"{what} ({len(found):,}):\n  {listed}\n{cure}")
