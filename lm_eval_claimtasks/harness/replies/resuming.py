"""Finding the stopped run that a run without `--use_cache` continues."""

from collections.abc import Collection, Sequence
from contextlib import closing

from lm_eval_claimtasks.core.asked import Asked
from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.harness.replies.reply_store import Entry, ReplyStore
from lm_eval_claimtasks.harness.replies.reuse import Reuse
from lm_eval_claimtasks.harness.replies.unfinished import (
    UnfinishedFile,
    folder_lock,
    new_file,
    stopped_runs,
)


class Resumption:
    """Continues the one stopped run that has most of the replies that this run needs.

    If that was the same command, this run goes on in its file. Otherwise, as when a claim was
    edited, this run starts a file and moves the replies that it needs there.
    """

    def __init__(
        self, asked: Sequence[Asked], rank: int, keys: Collection[str], reuse: Reuse
    ) -> None:
        self._reuse = reuse
        self.unusable: list[tuple[Entry, str | None]] = []
        """Replies to the same requests that may be another model's, with their files' prefixes."""
        signatures = sorted(each.signature for each in asked)
        model = asked[0].model
        run_name = fingerprint([model.name, model.settings, str(reuse.origin), signatures])
        with folder_lock():
            self._earlier = self._best_stopped_run(rank, keys)
            if self._earlier and self._earlier.is_of_run(run_name) and self._earlier.try_lock():
                self.file, self._earlier = self._earlier, None
            else:
                self.file = new_file(run_name, rank)

    def _best_stopped_run(self, rank: int, keys: Collection[str]) -> UnfinishedFile | None:
        best, most = None, 0
        for file in stopped_runs(rank):
            entries = _entries_in(file, keys)
            usable = set(self._reuse.usable(entries))
            self.unusable += [(entry, file.prefix) for entry in entries if entry not in usable]
            if len(usable) > most:
                best, most = file, len(usable)
        return best

    def move_earlier_replies(self, store: ReplyStore, keys: Collection[str]) -> None:
        """The other replies stay in the earlier file, for the command that made it."""
        if self._earlier is None:
            return
        with folder_lock():
            if not (self._earlier.path.exists() and self._earlier.try_lock()):
                return
            try:
                with closing(ReplyStore(self._earlier.path)) as earlier:
                    entries = self._reuse.usable(earlier.find(keys))
                    store.update(add=entries)
                    earlier.update(remove=entries)
                    is_empty = earlier.is_empty()
                if is_empty:
                    self._earlier.delete()
            finally:
                self._earlier.unlock()


def _entries_in(file: UnfinishedFile, keys: Collection[str]) -> list[Entry]:
    try:
        with closing(ReplyStore(file.path)) as store:
            entries, is_empty = store.find(keys), store.is_empty()
    except ClaimTasksError as error:
        log.warning("An unfinished run cannot be read, and is skipped. %s", error)
        return []
    if is_empty:  # Its run was killed before the first reply.
        file.delete()
    return entries
