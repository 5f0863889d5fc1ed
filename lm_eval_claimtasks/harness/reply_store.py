"""Finished replies, kept as they come."""

from collections.abc import Iterable, MutableMapping
from pathlib import Path
from typing import Any

from lm_eval.api.model import hash_args

from lm_eval_claimtasks.locations import cache_folder


class ReplyStore:
    """Stands in for the harness's cache hook, in the `--use_cache` database if there is one.

    The harness's own keys leave out the model, and its backends save image replies under keys
    without the image, where no later run finds them.
    """

    def __init__(self, database: MutableMapping[str, Any] | None, model_key: str) -> None:
        self._is_on_disk = database is not None
        self._replies = {} if database is None else database
        self._model_key = model_key
        self._known = set(self._replies.keys())

    def get(self, args: tuple[Any, ...]) -> str | None:
        key = self._key(args)
        # As in the harness: a sampled reply is one draw, not the answer to its request.
        reusable = key in self._known and not args[1].get("do_sample")
        return str(self._replies[key]) if reusable else None

    def add_partial(self, _method: str, args: Iterable[Any], reply: str) -> None:
        if (key := self._key(args)) not in self._known:
            self._replies[key] = reply
            self._known.add(key)

    def rescue(self, rank: int) -> Path | None:
        """Save what only memory holds. Returns the value for `--use_cache` that resumes it."""
        if self._is_on_disk or not self._replies:
            return None
        from sqlitedict import SqliteDict

        stem = cache_folder() / "rescued" / self._model_key
        stem.parent.mkdir(parents=True, exist_ok=True)
        with SqliteDict(f"{stem}_rank{rank}.db") as database:
            database.update(self._replies)
            database.commit()
        return stem

    def _key(self, args: Iterable[Any]) -> str:
        return str(hash_args(f"claimtasks:{self._model_key}", args))
