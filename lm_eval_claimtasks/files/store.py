"""The data folder: files that are there are used, and public ones that are not are fetched."""

import contextlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lm_eval_claimtasks.errors import ClaimTasksError, log
from lm_eval_claimtasks.files.disk import is_writable, read_json, write_atomically
from lm_eval_claimtasks.files.downloads import Remote, UnavailableError
from lm_eval_claimtasks.locations import cache_folder

GENERATED_MARKER = "generated.json"
_PARALLEL_DOWNLOADS = 8


class Store:
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise ClaimTasksError(f"The data folder {root} is a file. Name the folder instead.")
        self.root = root
        self.generated = self._recipe()

    def _recipe(self) -> dict[str, object]:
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
        if not self.generated and (path := self._overflow(remote)).exists():
            return path
        return None

    def fetch(self, name: str, remote: Remote, advice: str = "") -> Path:
        if found := self.find(name, remote):
            return found
        path = self.root / name
        if self.generated:  # A real file of the same name would be other data.
            raise UnavailableError(f"{path} is missing from this generated folder.")
        try:
            content = remote.download()
        except UnavailableError as error:
            raise UnavailableError(
                f"{path} is missing, and {error}. {advice or 'Save that file there, or go online.'}"
            ) from None
        if not is_writable(path):
            path = self._overflow(remote)
        write_atomically(path, content)
        return path

    def fetch_all(self, remotes: Mapping[str, Remote], advice: str) -> tuple[dict[str, Path], str]:
        """The files that could be had, and why the first of the others could not."""
        found = {name: path for name in remotes if (path := self.find(name, remotes[name]))}
        wanted = [name for name in remotes if name not in found]
        failures: list[str] = []
        if wanted and not self.generated:
            log.info("Downloading %d files for %s", len(wanted), self.root)

        def fetch_one(name: str) -> None:
            # A file that the hub lacks says nothing about the next one. Any other failure does.
            if all("HTTP 404" in failure for failure in failures):
                try:
                    found[name] = self.fetch(name, remotes[name], advice)
                except UnavailableError as error:
                    failures.append(str(error))

        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            list(pool.map(fetch_one, wanted))
        return found, min(failures, default="")

    def try_fetch(self, name: str, remote: Remote) -> Path | None:
        with contextlib.suppress(UnavailableError):
            return self.fetch(name, remote)
        return None

    @staticmethod
    def _overflow(remote: Remote) -> Path:
        """Where a download goes when the data folder is read-only."""
        return cache_folder() / "downloads" / remote.revision / remote.path
