"""The data folder. A public file that is missing from it is downloaded."""

import contextlib
from collections.abc import Mapping
from http import HTTPStatus
from multiprocessing.pool import ThreadPool
from pathlib import Path

from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.files.checksums import read_checksums
from lm_eval_claimtasks.files.disk import is_writable, read_json, write_atomically
from lm_eval_claimtasks.files.downloads import (
    GitHubChecksums,
    HubChecksums,
    Remote,
)
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.locations import cache_folder

GENERATED_MARKER = "generated.json"
_PARALLEL_DOWNLOADS = 8
_REFUSALS_TO_GIVE_UP = 24


class Store:
    def __init__(self, root: Path, generable: bool = True) -> None:
        """`generable` is whether `claimtasks generate` writes files of the same names."""
        if root.exists() and not root.is_dir():
            raise ClaimTasksError(f"The data folder {root} is a file. Name the folder instead.")
        self.root = root
        self.generated = self._generation_settings() if generable else {}

    def _generation_settings(self) -> dict[str, object]:
        """How the folder was generated; empty for real data."""
        marker = self.root / GENERATED_MARKER
        if not marker.exists():
            return {}
        state = read_json(marker)
        if not (isinstance(state, dict) and state.get("complete")):
            raise ClaimTasksError(
                f"{self.root} is half generated. Run the same `claimtasks generate` again."
            )
        return state

    def find(self, name: str, remote: Remote) -> Path | None:
        """The local copy of a file, without downloading."""
        if (path := self.root / name).exists():
            return path
        if not self.generated and (path := self._in_cache_folder(remote)).exists():
            return path
        return None

    def fetch(self, name: str, remote: Remote, advice: str = "", optional: bool = False) -> Path:
        if found := self.find(name, remote):
            return found
        path = self.root / name
        if self.generated:  # A real file of the same name would be other data.
            raise UnavailableError(f"{path} is missing from this generated folder.")
        try:
            content = remote.download(optional)
        except UnavailableError as error:
            advice = advice or "You can also save that file there yourself."
            raise UnavailableError(
                f"{path} is missing, and {error}. {advice}", error.status
            ) from None
        if not is_writable(path):
            path = self._in_cache_folder(remote)
        write_atomically(path, content)
        return path

    def fetch_all(self, remotes: Mapping[str, Remote], advice: str) -> tuple[dict[str, Path], str]:
        """The files that are available, and the error message for one of those that are not."""
        found = {name: path for name in remotes if (path := self.find(name, remotes[name]))}
        wanted = [name for name in remotes if name not in found]
        if not wanted:
            return found, ""
        local_count = len(found)
        failures: list[UnavailableError] = []
        if not self.generated:
            log.info("Downloading %d files for %s", len(wanted), self.root)

        def is_hopeless() -> bool:
            """An outage affects every file. So does a refusal, if no download has succeeded."""
            if any(failure.status is None for failure in failures):
                return True
            refusals = sum(failure.status != HTTPStatus.NOT_FOUND for failure in failures)
            return refusals >= _REFUSALS_TO_GIVE_UP and len(found) == local_count

        def fetch_one(name: str) -> None:
            if is_hopeless():
                return
            try:
                found[name] = self.fetch(name, remotes[name], advice)
            except UnavailableError as error:
                failures.append(error)

        # Unlike an executor's, these threads do not hold up a Ctrl-C while they wait to retry.
        with ThreadPool(_PARALLEL_DOWNLOADS) as pool:
            pool.map(fetch_one, wanted, chunksize=1)
        return found, min(map(str, failures), default="")

    def try_fetch(self, name: str, remote: Remote) -> Path | None:
        with contextlib.suppress(UnavailableError):
            return self.fetch(name, remote, optional=True)
        return None

    def checksums(self, name: str, remote: Remote) -> Mapping[str, str]:
        """A publisher's list, fetched once and kept with the data. An outage is not waited out."""
        advice = "That list can be copied from another machine."
        path = self.fetch(name, remote, advice, optional=True)
        return read_checksums(path)

    @staticmethod
    def _in_cache_folder(remote: Remote) -> Path:
        """Where a download goes when the data folder is read-only."""
        kind = "checksums" if isinstance(remote, GitHubChecksums | HubChecksums) else "downloads"
        return cache_folder() / kind / remote.revision / remote.path
