"""Check, digest and flatten an image, so that every backend sees the same picture."""

import hashlib
import io
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from lm_eval_claimtasks.core.errors import ClaimTasksError, collect
from lm_eval_claimtasks.files.disk import read_bytes, version

MAX_IMAGE_BYTES = 128 * 2**20
MAX_IMAGE_PIXELS = 80_000_000
_MOST_BYTES_TO_SEND = 3_750_000  # 5 MB in base64.
_SMALL_FILE_BYTES = 2**18
_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
_PNG_BIT_DEPTH_OFFSET = 24
_QUARTER_TURNS = (5, 6, 7, 8)


@dataclass(frozen=True)
class Picture:
    """A checked image file. It holds no pixels, so a whole benchmark of them is small."""

    path: Path
    digest: str
    size: tuple[int, int]
    """Width and height as the model gets them."""
    max_side: int | None = None

    @classmethod
    def check(cls, path: Path, max_side: int | None = None) -> "Picture":
        content = read_bytes(path, MAX_IMAGE_BYTES)
        try:
            width, height = _verified_size(content)
        except UnidentifiedImageError:
            raise ClaimTasksError(f"{path}: not an image") from None
        except Image.DecompressionBombError:
            raise ClaimTasksError(f"{path}: over the {MAX_IMAGE_PIXELS:,} pixel limit") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise ClaimTasksError(f"{path}: damaged or cut off ({error})") from None
        digest = hashlib.sha256(content).hexdigest()
        if max_side is None or max(width, height) <= max_side:
            return cls(path, digest, (width, height))
        scale = max_side / max(width, height)
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return cls(path, digest, size, max_side)

    @property
    def key(self) -> str:
        """Equal keys mean equal pixels."""
        return f"{self.digest}@{self.max_side}" if self.max_side else self.digest

    def open(self) -> Image.Image:
        """Upright 8-bit RGB, flattened on white."""
        return self._flatten(Image.open(io.BytesIO(self._content())))

    def encode(self) -> tuple[str, bytes]:
        """Media type and bytes of `open()`'s picture: the file's own, where they show the same."""
        content = self._content()
        image = Image.open(io.BytesIO(content))
        own = Image.MIME[str(image.format)], content
        is_usable = not self.max_side and _needs_no_flattening(image, content)
        if is_usable and not _is_bloated(image, content):
            return own
        flat = self._flatten(image)
        if len(png := _as_png(flat, 1)) > _MOST_BYTES_TO_SEND:
            png = _as_png(flat, 9)
        return own if is_usable and len(content) <= len(png) else ("image/png", png)

    def _content(self) -> bytes:
        content = read_bytes(self.path, MAX_IMAGE_BYTES)
        if hashlib.sha256(content).hexdigest() != self.digest:
            raise ClaimTasksError(f"{self.path}: the file changed during the run; start again")
        return content

    def _flatten(self, image: Image.Image) -> Image.Image:
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            # Pillow's own conversion clips 16-bit grey to white.
            levels = np.asarray(image)
            clear = levels == image.info.get("transparency", -1)
            image = Image.fromarray(np.where(clear, 255, levels >> 8).astype(np.uint8))
        if not _is_opaque(image):
            white = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(white, image.convert("RGBA"))
        image = image.convert("RGB")
        image.info.clear()
        return image.resize(self.size, Image.Resampling.LANCZOS) if self.max_side else image


def _is_bloated(image: Image.Image, content: bytes) -> bool:
    """Barely compressed, or too large for some servers."""
    raw = image.width * image.height * len(image.getbands())
    return len(content) > min(_MOST_BYTES_TO_SEND, max(raw // 2, _SMALL_FILE_BYTES))


def _as_png(image: Image.Image, effort: int) -> bytes:
    encoded = io.BytesIO()
    image.save(encoded, "PNG", compress_level=effort)
    return encoded.getvalue()


def check_pictures(paths: Iterable[Path], max_side: int | None = None) -> dict[Path, Picture]:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        return collect(
            lambda path: _checked(path, max_side, version(path)),
            paths,
            "Images that cannot be used",
            "Replace them. A public file is downloaded again once you delete it.",
            threads=min(8, os.cpu_count() or 1),
        )


@cache  # Every task of a run checks the same files.
def _checked(path: Path, max_side: int | None, _version: object) -> Picture:
    return Picture.check(path, max_side)


def _verified_size(content: bytes) -> tuple[int, int]:
    image = Image.open(io.BytesIO(content), formats=_FORMATS)
    width, height = image.size
    if width * height > MAX_IMAGE_PIXELS:
        raise Image.DecompressionBombError
    turned = _orientation(image, content) in _QUARTER_TURNS
    if image.format == "PNG":
        # The chunk checksums find a cut-off file at a tenth of the cost of decoding it.
        Image.open(io.BytesIO(content)).verify()
    else:
        image.draft(None, (1, 1))
        image.load()
    return (height, width) if turned else (width, height)


def _orientation(image: Image.Image, content: bytes) -> int:
    # Asking a PNG for its EXIF block decodes all of it.
    marks = (b"eXIf", b"Raw profile type exif", b"tiff:Orientation")
    if image.format == "PNG" and not any(mark in content for mark in marks):
        return 1
    return int(image.getexif().get(ExifTags.Base.Orientation, 1))


def _needs_no_flattening(image: Image.Image, content: bytes) -> bool:
    if image.format not in ("PNG", "JPEG") or _orientation(image, content) != 1:
        return False
    if image.format == "PNG" and content[_PNG_BIT_DEPTH_OFFSET] > 8:
        return False
    return image.mode in ("RGB", "RGBA", "L", "P") and _is_opaque(image)


def _is_opaque(image: Image.Image) -> bool:
    if image.mode == "RGBA":
        return image.getchannel("A").getextrema() == (255, 255)
    return not image.has_transparency_data
