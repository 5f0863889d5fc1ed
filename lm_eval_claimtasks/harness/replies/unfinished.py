"""The files in which runs without `--use_cache` keep their replies until their results are written.

Each process has a file, named as the harness names a `--use_cache` file: `PREFIX_rank0.db`. A run
locks its file, so an unlocked one belongs to a run that stopped.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.replies.reply_store import store_files
from lm_eval_claimtasks.locations import cache_folder


class UnfinishedFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path.with_suffix(".lock"), timeout=0)
        self._kept_marker = path.with_suffix(".kept")

    @property
    def prefix(self) -> str:
        """The value of `--use_cache` that names this file."""
        return str(self.path).rpartition("_rank")[0]

    def is_of_run(self, run_name: str) -> bool:
        return self.path.name.startswith(f"{run_name}-")

    def try_lock(self) -> bool:
        """False if a run is using the file, or if the user keeps it as a cache."""
        if self._kept_marker.exists():
            return False
        try:
            self._lock.acquire()
        except Timeout:
            return False
        return True

    def unlock(self) -> None:
        if self._lock.is_locked:
            Path(self._lock.lock_file).unlink(missing_ok=True)
            self._lock.release()

    def keep(self) -> None:
        """From now on it is the user's own cache, which no run resumes or deletes unasked."""
        self._kept_marker.touch()

    def delete(self) -> None:
        for path in store_files(self.path):
            path.unlink(missing_ok=True)

    def delete_after_results(self, rank: int) -> None:
        """Only process 0 knows that the results are written, so it deletes for its whole node."""
        if rank == 0:
            for path in _folder().glob(f"{Path(self.prefix).name}_rank*.db"):
                UnfinishedFile(path).delete()
        elif rank != int(os.environ.get("LOCAL_RANK", 0)):  # On another node, with its own disk.
            self.delete()


@contextmanager
def folder_lock() -> Iterator[None]:
    """Hold this while locking files. A file that another run is only reading would look in use."""
    try:
        _folder().mkdir(parents=True, exist_ok=True)
        with FileLock(_folder().with_suffix(".lock")):
            yield
    except OSError as error:
        raise ClaimTasksError(
            f"Replies cannot be saved in {_folder()}: {error.strerror}. Free some disk space, or "
            "give --use_cache with a path that can be written."
        ) from None


def stopped_runs(rank: int) -> Iterator[UnfinishedFile]:
    """Newest first. Each file is locked until the next is asked for."""
    files = map(UnfinishedFile, _folder().glob(f"*_rank{rank}.db"))
    for file in sorted(files, key=_time_written, reverse=True):
        if file.try_lock():
            try:
                yield file
            finally:
                file.unlock()


def new_file(run_name: str, rank: int) -> UnfinishedFile:
    """Locked. The name has no random part, so that a run's processes share one prefix."""
    for slot in itertools.count():
        file = UnfinishedFile(_folder() / f"{run_name}-{slot}_rank{rank}.db")
        if not file.path.exists() and file.try_lock():
            break
    return file


def lock_if_unfinished(cache: Path) -> UnfinishedFile | None:
    """For a `--use_cache` file, which may be one of these."""
    if cache.resolve().parent != _folder().resolve():
        return None
    file = UnfinishedFile(cache)
    with folder_lock():
        return file if file.try_lock() else None


def _time_written(file: UnfinishedFile) -> float:
    try:
        return file.path.stat().st_mtime
    except FileNotFoundError:  # Its run has just finished.
        return 0


def _folder() -> Path:
    return cache_folder() / "unfinished"
