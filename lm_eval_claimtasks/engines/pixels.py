"""Tell decoded images apart by their content."""

import hashlib

from PIL import Image


def pixel_digest(image: Image.Image) -> str:
    digest = hashlib.sha256(image.tobytes())
    # The same bytes can stand for other colours, or fill another shape.
    form = image.mode, image.size, image.getpalette(), image.info.get("transparency")
    digest.update(repr(form).encode())
    return digest.hexdigest()
