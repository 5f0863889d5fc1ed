"""Public files, checked before they are kept."""

import io
import json
import os
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.checksums import checksum, is_checksum
from lm_eval_claimtasks.files.web import UnavailableError, get

if TYPE_CHECKING:
    from requests import Response

_GITHUB, _HUB = "https://raw.githubusercontent.com", "https://huggingface.co"
_NOT_THE_FILE = (b"version https://git-lfs", b"<!DOCTYPE html", b"<html")
_TOKEN_ADVICE = {
    401: "Run `hf auth login`, or set HF_TOKEN to a valid token",
    403: "Your account needs access. A fine-grained token must be able to read gated repositories",
}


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

    def download(self, optional: bool = False) -> bytes:
        response = self._get(self.url, optional)
        content: bytes = response.content
        expected = self.checksum or self._advertised(response)
        if expected and (found := checksum(content, expected)) != expected:
            raise ClaimTasksError(
                f"{self.path} of {self.repository}: wrong checksum ({found}, not {expected}). "
                "Nothing was saved. Try again, and check any proxy or mirror."
            )
        if not expected and (not content or content.startswith(_NOT_THE_FILE)):
            raise UnavailableError(
                f"{self.path} of {self.repository} arrived empty, or as a web page or a Git LFS "
                "pointer. Check any proxy or mirror"
            )
        return content

    def _get(self, url: str, optional: bool) -> "Response":
        return get(url, {}, optional)

    def _advertised(self, response: "Response") -> str | None:
        """The checksum that the server gave for the file."""
        return None


class GitHubFile(Remote):
    @property
    def url(self) -> str:
        host = os.environ.get("CLAIMTASKS_GITHUB_MIRROR") or _GITHUB
        return f"{host.rstrip('/')}/{self.repository}/{self.revision}/{self.path}"


class GitHubChecksums(GitHubFile):
    """A JSON object with the checksum of one file, for which none is published."""

    def download(self, optional: bool = False) -> bytes:
        return json.dumps({self.path: checksum(super().download(optional))}).encode()


class HubFile(Remote):
    """A file of a data set on the Hugging Face hub."""

    @property
    def url(self) -> str:
        return f"{_hub()}/datasets/{self.repository}/resolve/{self.revision}/{quote(self.path)}"

    def _get(self, url: str, optional: bool) -> "Response":
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        try:
            return get(url, build_hf_headers(), optional)
        except UnavailableError as error:
            if error.status in _TOKEN_ADVICE:
                error.args = (f"{error}. {_TOKEN_ADVICE[error.status]}",)
            raise

    def _advertised(self, response: "Response") -> str | None:
        # After a redirect, the plain ETag comes from the storage server and is not a checksum.
        if response.history:
            tag = response.history[0].headers.get("X-Linked-Etag", "")
        else:
            tag = response.headers.get("X-Linked-Etag") or response.headers.get("ETag", "")
        tag = tag.removeprefix("W/").strip('"')
        return tag if is_checksum(tag) else None


class HubChecksums(HubFile):
    """A JSON object with the checksum of every file of the revision."""

    @property
    def url(self) -> str:
        return f"{_hub()}/api/datasets/{self.repository}/tree/{self.revision}?recursive=true"

    def download(self, optional: bool = False) -> bytes:
        listed: dict[str, object] = {}
        page: str | None = self.url
        while page:
            response = self._get(page, optional)
            try:
                files = [entry for entry in response.json() if entry["type"] == "file"]
                listed |= {file["path"]: (file.get("lfs") or file)["oid"] for file in files}
            except (ValueError, LookupError, TypeError):
                raise UnavailableError("the hub's response is not a list of files") from None
            page = response.links.get("next", {}).get("url")
        if not listed or not all(map(is_checksum, listed.values())):
            raise UnavailableError(f"the hub shows no checksums for {self.repository} to this user")
        return json.dumps(listed, indent=0).encode()


@dataclass(frozen=True)
class WebImage(Remote):
    """An image at an address that has neither revisions nor checksums."""

    address: str = ""

    @property
    def url(self) -> str:
        return self.address

    def download(self, optional: bool = False) -> bytes:
        from PIL import Image

        response = self._get(self.url, optional)
        try:
            Image.open(io.BytesIO(response.content))
        except (OSError, Image.DecompressionBombError):
            message = f"what {self.url} sent is not an image"
            raise UnavailableError(message, response.status_code) from None
        return bytes(response.content)


def _hub() -> str:
    return (os.environ.get("HF_ENDPOINT") or _HUB).rstrip("/")
