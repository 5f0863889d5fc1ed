"""The SQLite file that holds finished replies, and keeps them through a kill or a crash."""

import json
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from lm_eval_claimtasks.core.errors import ClaimTasksError

_SECONDS_BETWEEN_COMMITS = 2
_SECONDS_TO_WAIT_FOR_ANOTHER_RUN = 60
_RESERVE_BYTES = 2**20
_MOST_UNCOMMITTED_BYTES = _RESERVE_BYTES // 4
# Not WAL, which does not work on network file systems.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS claimtasks_replies (key, place, reply, PRIMARY KEY (key, place));
CREATE TABLE IF NOT EXISTS claimtasks_reserve (room);
INSERT INTO claimtasks_reserve
SELECT zeroblob({_RESERVE_BYTES}) WHERE NOT EXISTS (SELECT 1 FROM claimtasks_reserve);
COMMIT;
"""
_INSERT = "INSERT OR IGNORE INTO claimtasks_replies VALUES (?, ?, ?)"


class Entry(NamedTuple):
    key: str
    origin: str
    """As `Origin` writes it."""
    content: str
    """The reply as JSON."""


def store_files(path: Path) -> list[Path]:
    """A store's database, and the two files that a killed run can leave beside it."""
    return [path, _log_of(path), path.with_name(f"{path.name}-journal")]


def _log_of(path: Path) -> Path:
    return path.with_name(f"{path.name}-recent")


class ReplyStore:
    """Tables of our own in an SQLite file, which may be the harness's `--use_cache` file.

    A commit waits for the disk, which is too slow to do for each reply. So `add` appends the reply
    to a log, which outlives a killed process, and a timer commits the replies in batches, which
    outlive a crashed machine. Opening the store commits what a killed run left in the log.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._log = path, _log_of(path)
        self._database_lock = threading.RLock()
        self._log_lock = threading.Lock()
        """Guards the log and the three attributes below. Take it after the database's lock."""
        self._uncommitted: list[Entry] = []
        self._uncommitted_bytes = 0
        self._timer: threading.Timer | None = None
        self._write_failure: ClaimTasksError | None = None
        with self._explaining_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(
                path, _SECONDS_TO_WAIT_FOR_ANOTHER_RUN, check_same_thread=False
            )
            self._database.execute("PRAGMA synchronous = FULL")
            tables = self._database.execute("SELECT name FROM sqlite_master").fetchall()
            if ("claimtasks_replies",) in tables:
                self._uncommitted = list(self._logged_entries())
            self._database.executescript(_SCHEMA)
            # Also drops a log whose database the user has deleted in order to start afresh.
            self._commit()

    def find(self, keys: Collection[str]) -> list[Entry]:
        """The entries of every origin that have these keys."""
        with self._database_lock, self._explaining_errors():
            self._commit()
            index = self._database.execute("SELECT key, rowid FROM claimtasks_replies").fetchall()
            select = "SELECT key, place, reply FROM claimtasks_replies WHERE rowid = ?"
            return [
                Entry(*row)
                for key, rowid in index
                if key in keys
                for row in self._database.execute(select, [rowid])
            ]

    def is_empty(self) -> bool:
        with self._database_lock, self._explaining_errors():
            first = self._database.execute("SELECT 1 FROM claimtasks_replies").fetchone()
            return first is None and not self._uncommitted

    def add(self, entry: Entry) -> None:
        """Raises if the disk is full. The entry is still saved if there is any way to."""
        try:
            self._append_to_log(entry)
        except OSError:
            self._commit_or_use_reserve()
        if self._uncommitted_bytes > _MOST_UNCOMMITTED_BYTES:
            self._commit_or_use_reserve()
        if self._write_failure:
            raise self._write_failure

    def update(self, add: Iterable[Entry] = (), remove: Iterable[Entry] = ()) -> None:
        """One transaction, which is on disk when this returns."""
        with self._database_lock, self._explaining_errors():
            self._commit()
            with self._database:
                self._database.executemany(
                    "DELETE FROM claimtasks_replies WHERE key = ? AND place = ?",
                    [(entry.key, entry.origin) for entry in remove],
                )
                self._database.executemany(_INSERT, add)

    def close(self) -> None:
        """What cannot be committed stays in the log."""
        with self._database_lock:
            self._commit_or_use_reserve()
            self._database.close()

    def _append_to_log(self, entry: Entry) -> None:
        with self._log_lock:
            self._uncommitted.append(entry)
            self._uncommitted_bytes += len(entry.content)
            if self._timer is None:
                self._timer = threading.Timer(_SECONDS_BETWEEN_COMMITS, self._commit_or_use_reserve)
                self._timer.daemon = True
                self._timer.start()
            # Opened each time, since another run on the same cache may have removed it. The
            # newline comes first, so that a line that was cut short does not spoil the next.
            with self._log.open("ab") as log:
                log.write(b"\n" + json.dumps(entry).encode())

    def _logged_entries(self) -> Iterator[Entry]:
        with suppress(FileNotFoundError):
            for line in self._log.read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # Empty, or cut short by a crash.
                    yield Entry(*json.loads(line))

    def _commit(self) -> None:
        """Replies can be added while this waits for the disk."""
        with self._database_lock:
            with self._log_lock:
                batch = list(self._uncommitted)
                if self._timer:
                    self._timer.cancel()
                self._timer, self._uncommitted_bytes = None, 0
            if batch:
                with self._database:
                    self._database.executemany(_INSERT, batch)
            with self._log_lock:
                del self._uncommitted[: len(batch)]
                if not self._uncommitted:
                    self._log.unlink(missing_ok=True)

    def _commit_or_use_reserve(self) -> None:
        """On a full disk the reserve takes the replies in flight, and `add` stops the run."""
        with self._database_lock:
            try:
                with self._explaining_errors():
                    self._commit()
            except ClaimTasksError as failure:
                self._write_failure = failure
                with suppress(sqlite3.Error, OSError):
                    self._database.execute("PRAGMA journal_mode = MEMORY")
                    with self._database:
                        self._database.execute("DELETE FROM claimtasks_reserve")
                    self._commit()

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise ClaimTasksError(
                f"Replies cannot be saved in {self.path}: {error}. Free some disk space, or give "
                "--use_cache with a path that can be written."
            ) from None
        except sqlite3.DatabaseError as error:
            raise ClaimTasksError(
                f"{self.path} is damaged, or is not a reply cache: {error}. Delete it, or give "
                "--use_cache with another path."
            ) from None
