"""What users are told when something is wrong."""

import logging
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

# Under the harness's logger, so that its verbosity setting applies.
log = logging.getLogger("lm_eval.claimtasks")

Key = TypeVar("Key")
Value = TypeVar("Value")


class ClaimTasksError(Exception):
    """A fault in the user's input or set-up. The message names the cause and the fix."""


class Stopped(KeyboardInterrupt):
    """A signal stopped one of our runs, and its finished replies are saved."""

    def __init__(self, signal: int) -> None:
        self.signal = signal


def first_few(names: Collection[str], shown: int = 3, separator: str = ", ") -> str:
    more = f"{separator}and {len(names) - shown:,} more" if len(names) > shown else ""
    return separator.join(islice(names, shown)) + more


def refuse(problems: Iterable[str], what: str, advice: str) -> None:
    """Raise one error for all `problems`, if there are any, with their count and the first few."""
    if found := list(dict.fromkeys(problems)):
        listed = first_few(found, 5, "\n  ")
        raise ClaimTasksError(f"{what} ({len(found):,}):\n  {listed}\n{advice}")


def collect(
    read: Callable[[Key], Value], keys: Iterable[Key], what: str, advice: str, threads: int = 1
) -> dict[Key, Value]:
    """Read every key, so that one error can report all the faults rather than the first."""

    def attempt(key: Key) -> Value | ClaimTasksError:
        try:
            return read(key)
        except ClaimTasksError as error:
            return error

    unique = list(dict.fromkeys(keys))
    with ThreadPoolExecutor(threads) as pool:
        outcomes = list((pool.map if threads > 1 else map)(attempt, unique))
    refuse((str(each) for each in outcomes if isinstance(each, ClaimTasksError)), what, advice)
    pairs = zip(unique, outcomes, strict=True)
    return {key: each for key, each in pairs if not isinstance(each, ClaimTasksError)}
