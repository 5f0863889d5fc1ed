"""Finished replies, each on disk before the next is asked for."""

import json
import sqlite3
import threading
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Reply

_RESERVE_BYTES = 2**20
_SCHEMA = f"""
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS claimtasks_replies (key, place, reply, PRIMARY KEY (key, place));
CREATE TABLE IF NOT EXISTS claimtasks_reserve (room);
INSERT INTO claimtasks_reserve
SELECT zeroblob({_RESERVE_BYTES}) WHERE NOT EXISTS (SELECT 1 FROM claimtasks_reserve);
"""
_ADD = "INSERT OR IGNORE INTO claimtasks_replies VALUES (?, ?, ?)"


class ReplyStore:
    """Tables of our own in an SQLite file, which may be the harness's `--use_cache` file.

    The harness's own keys leave out the model, and its values are bare text.
    """

    def __init__(self, path: Path, place: str) -> None:
        self.path, self.place = path, place
        self._lock = threading.Lock()
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, 60, check_same_thread=False)
            self._database.executescript(_SCHEMA)

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def find(self, keys: Collection[str]) -> tuple[dict[str, Reply], Counter[str]]:
        """The replies from this place, and how many of the rest each other place has."""
        found, others = {}, []
        for key, place, reply in self._database.execute("SELECT * FROM claimtasks_replies"):
            if key in keys and place == self.place:
                found[key] = Reply.from_json(json.loads(reply))
            elif key in keys:
                others.append((key, place))
        return found, Counter(place for key, place in others if key not in found)

    def add(self, key: str, reply: Reply) -> None:
        row = key, self.place, json.dumps(reply.as_json())
        with self._lock, self._writing():
            try:
                with self._database:
                    self._database.execute(_ADD, row)
            except sqlite3.OperationalError:
                # The disk is full. The reserve takes the replies in flight, and the run stops.
                with suppress(sqlite3.Error), self._database:
                    self._database.execute("PRAGMA journal_mode = MEMORY")
                    self._database.execute("DELETE FROM claimtasks_reserve")
                    self._database.execute(_ADD, row)
                raise

    def adopt(self, old_keys: Mapping[str, str]) -> dict[str, Reply]:
        """Move format 1 replies here, given each one's old key by its new key.

        They name no place, so the first to ask for them gets them, and no other place can.
        """
        from sqlitedict import decode

        found = {}
        with self._writing(), self._database as database:
            for key, old in old_keys.items():
                for (value,) in database.execute("SELECT value FROM unnamed WHERE key = ?", [old]):
                    found[key] = Reply(str(decode(value)))
                    database.execute(_ADD, (key, self.place, json.dumps(found[key].as_json())))
            database.executemany(
                "DELETE FROM unnamed WHERE key = ?", [[old_keys[k]] for k in found]
            )
        return found

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise ClaimTasksError(
                f"Replies cannot be saved in {self.path}: {error}. Make room there, or name "
                "another place with --use_cache."
            ) from None
