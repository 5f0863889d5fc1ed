"""Public files at pinned revisions, checked before they are kept."""

import hashlib
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import read_bytes

_GITHUB = "https://raw.githubusercontent.com"
_GIT_BLOB_DIGITS = 40


class UnavailableError(ClaimTasksError):
    """The file could not be had, as opposed to arriving damaged."""


@dataclass(frozen=True)
class Remote:
    repository: str
    revision: str
    path: str
    checksum: str | None = None
    """SHA-256, or a git blob id."""

    @property
    def url(self) -> str:
        raise NotImplementedError

    def download(self) -> bytes:
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "on", "true", "yes"):
            raise UnavailableError(f"HF_HUB_OFFLINE is set, so {self.url} was not downloaded")
        with tempfile.TemporaryDirectory() as scratch:
            path, advertised = self._retrieve(scratch)
            try:
                content = read_bytes(path)
            except ClaimTasksError as error:
                raise ClaimTasksError(str(error).replace(str(path), self.url)) from None
        expected = self.checksum or advertised
        if expected and (found := _checksum(content, len(expected))) != expected:
            raise ClaimTasksError(
                f"{self.url}: wrong checksum ({found}, not {expected}). Nothing was saved. "
                "Try again, and check any proxy or mirror."
            )
        return content

    def _retrieve(self, scratch: str) -> tuple[Path, str | None]:
        """The downloaded file, and the checksum that the server gave for it."""
        raise NotImplementedError


class GitHubFile(Remote):
    @property
    def url(self) -> str:
        host = os.environ.get("CLAIMTASKS_GITHUB_MIRROR") or _GITHUB
        return f"{host.rstrip('/')}/{self.repository}/{self.revision}/{self.path}"

    def _retrieve(self, scratch: str) -> tuple[Path, str | None]:
        import pooch

        path = Path(scratch, "download")
        try:
            pooch.HTTPDownloader(timeout=30)(self.url, path, None)
        except OSError as error:
            raise UnavailableError(f"{self.url} could not be downloaded ({_why(error)})") from None
        return path, None


class HubFile(Remote):
    @property
    def url(self) -> str:
        return f"https://huggingface.co/datasets/{self.repository}/blob/{self.revision}/{self.path}"

    def _retrieve(self, scratch: str) -> tuple[Path, str | None]:
        from huggingface_hub import hf_hub_download

        try:
            link = hf_hub_download(
                self.repository,
                self.path,
                repo_type="dataset",
                revision=self.revision,
                cache_dir=scratch,
            )
        except Exception as error:  # The hub client's errors share no base class.
            raise UnavailableError(f"{self.url} could not be downloaded ({_why(error)})") from None
        # The hub's cache names each blob by its checksum, but does not compare the two.
        blob = Path(link).readlink().name if Path(link).is_symlink() else ""
        return Path(link), blob if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", blob) else None


def _why(error: Exception) -> str:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return f"HTTP {status}" if status else type(error).__name__


def _checksum(content: bytes, digits: int) -> str:
    if digits == _GIT_BLOB_DIGITS:
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return hashlib.sha256(content).hexdigest()
