"""Where a run without `--use_cache` keeps its replies until its results are safe."""

import os
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count, filterfalse
from pathlib import Path

from filelock import FileLock, Timeout

from lm_eval_claimtasks.core.asked import Asked
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.locations import cache_folder

_TAKEN_OVER = ".kept"


class Unfinished:
    """One file for each run, place and process, named as the harness names a `--use_cache` file."""

    def __init__(self, asked: Sequence[Asked], rank: int) -> None:
        model, self._rank = asked[0].model, rank
        run = fingerprint([model.name, model.settings, sorted(each.signature for each in asked)])
        # A model that cannot be told from another of its class is never resumed unasked.
        here = f"{run}-{fingerprint(model.place or uuid.uuid4().hex)[:8]}"
        left = sorted(filterfalse(_is_taken_over, _folder().glob(f"{run}-*_rank{rank}.db")))
        self.elsewhere = [path for path in left if not path.name.startswith(here)]
        """The same run's files from other places."""
        fresh = (_folder() / f"{here}-{slot}_rank{rank}.db" for slot in count())
        own = (path for path in left if path not in self.elsewhere)
        self.path = next(filter(self._take, chain(own, fresh)))

    @property
    def use_cache(self) -> str:
        return str(self.path).rpartition("_rank")[0]

    def release(self) -> None:
        if self._lock.is_locked:
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release()

    def delete(self) -> None:
        self.path.unlink(missing_ok=True)

    def finish(self) -> None:
        """The first process writes the results, so it clears up for those that share its disk."""
        if not self._rank:
            for path in _folder().glob(f"{Path(self.use_cache).name}_rank*.db"):
                path.unlink()
        elif self._rank != int(os.environ.get("LOCAL_RANK", 0)):
            self.delete()

    def _take(self, path: Path) -> bool:
        """Not if the same command is using it now, which is no unfinished run."""
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0)
        if _is_taken_over(path):
            return False
        with suppress(OSError):  # Opening the file will say what is wrong with the folder.
            try:
                self._lock.acquire()
            except Timeout:
                return False
        return True


def take_over(cache: Path) -> None:
    """A run that was finished through `--use_cache` is not there to be resumed any more."""
    if cache.parent == _folder():
        cache.with_suffix(_TAKEN_OVER).touch()


def _is_taken_over(path: Path) -> bool:
    return path.with_suffix(_TAKEN_OVER).exists()


def _folder() -> Path:
    return cache_folder() / "unfinished"
