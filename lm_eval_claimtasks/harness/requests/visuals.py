"""The third argument of an image request, holding digests until a backend asks for pixels."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from lm_eval_claimtasks.files.images import Picture

# `Backend.ask` makes the requests on one image adjacent, so a few entries save most decoding.
_decode = lru_cache(maxsize=8)(Picture.open)


class Visuals(dict[str, Any]):
    """Gives PIL images for `["visual"]`, and digests to whatever iterates over it.

    The harness builds every request up front, and PNG-encodes each PIL image that it finds for
    the cache key and again for the sample log. Both of those iterate.
    """

    def __init__(self, pictures: Iterable[Picture]) -> None:
        self.pictures = tuple(pictures)
        super().__init__(visual=[picture.key for picture in self.pictures])

    def __getitem__(self, key: str) -> Any:
        if key != "visual":
            raise KeyError(key)
        return [_decode(picture) for picture in self.pictures]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key == "visual" else default
