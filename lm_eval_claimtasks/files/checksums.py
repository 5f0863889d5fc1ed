"""SHA-256 digests and git blob ids, which are the two kinds that publishers give."""

import hashlib
import re
from pathlib import Path

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.disk import read_bytes, read_json
from lm_eval_claimtasks.files.once import until_changed

_GIT_BLOB_DIGITS = 40


def is_checksum(text: object) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", str(text)))


def checksum(content: bytes, like: str = "") -> str:
    """A git blob id if `like` is one, and otherwise SHA-256."""
    if len(like) == _GIT_BLOB_DIGITS:
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    return hashlib.sha256(content).hexdigest()


@until_changed
def has_checksum(path: Path, expected: str | None) -> bool:
    return expected is not None and checksum(read_bytes(path), expected) == expected


@until_changed
def read_checksums(path: Path) -> dict[str, str]:
    listed = read_json(path)
    if not isinstance(listed, dict) or not all(map(is_checksum, listed.values())):
        raise ClaimTasksError(f"{path} is not a list of checksums. Delete it.")
    return listed
