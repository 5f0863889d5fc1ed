"""Bounded reads and atomic writes."""

import json
import os
import unicodedata
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError

MAX_FILE_BYTES = 512 * 2**20


def version(path: Path) -> object:
    """A value that changes whenever the file does, for use in cache keys."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise ClaimTasksError(f"{path}: {size >> 20:,} MB is over the {limit >> 20:,} MB limit")
        content = path.read_bytes()
    except OSError as error:
        raise ClaimTasksError(f"{path}: {error.strerror}") from None
    if not content:
        raise ClaimTasksError(f"{path}: the file is empty")
    if content.startswith(b"version https://git-lfs"):
        raise ClaimTasksError(f"{path}: a Git LFS pointer, not the file; run `git lfs pull`")
    return content


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ClaimTasksError(
            f"{path}, line {line}: not UTF-8 text; save it as UTF-8 (in Excel, 'CSV UTF-8')"
        ) from None


def tidy(text: str) -> str:
    """Stripped and in NFC form: macOS and some editors store accents as separate characters."""
    return unicodedata.normalize("NFC", text.strip())


def parse_json(text: str, source: object) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ClaimTasksError(f"{source}: not valid JSON, or cut off ({error})") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def is_writable(path: Path) -> bool:
    """Whether `path`, or the folder that it would be made in, can be written to."""
    nearest = next(part for part in (path, *path.absolute().parents) if part.exists())
    # Root passes every access check, so the mode bits say what the owner intends.
    return os.access(nearest, os.W_OK) and bool(nearest.stat().st_mode & 0o222)


def require_writable(path: Path) -> None:
    if not (is_writable(path) and is_writable(path.parent)):
        raise ClaimTasksError(
            f"{path} is read-only. Use a data folder of your own; it may link to shared files."
        )
