"""The file of `--use_cache`, and the table in which lm_eval's `CachingLM` keeps its own entries."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from lm_eval.api.model import CachingLM
from sqlitedict import decode

_SECONDS_TO_WAIT_FOR_ANOTHER_RUN = 60


class HarnessCache:
    """Reads with SQL: `CachingLM.dbdict` hands each key to another thread, and commits each."""

    def __init__(self, lm: CachingLM) -> None:
        self.path = Path(lm.cache_db)
        self._table = lm.dbdict.tablename

    @classmethod
    def of(cls, lm: Any) -> "HarnessCache | None":
        return cls(lm) if isinstance(lm, CachingLM) else None

    def is_empty(self) -> bool:
        with self._connect() as database:
            return database.execute(f'SELECT 1 FROM "{self._table}"').fetchone() is None

    def read(self, keys: Iterable[str]) -> dict[str, object]:
        select = f'SELECT value FROM "{self._table}" WHERE key = ?'
        with self._connect() as database:
            return {key: decode(row[0]) for key in keys for row in database.execute(select, [key])}

    def delete(self, keys: Iterable[str]) -> None:
        with self._connect() as database, database:
            database.executemany(f'DELETE FROM "{self._table}" WHERE key = ?', [[k] for k in keys])

    def _connect(self) -> closing[sqlite3.Connection]:
        return closing(sqlite3.connect(self.path, _SECONDS_TO_WAIT_FOR_ANOTHER_RUN))
