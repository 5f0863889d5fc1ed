"""Telling one local model's weights from another's."""

import os
from collections.abc import Iterable
from pathlib import Path

from lm_eval_claimtasks.core.fingerprints import fingerprint

_MODEL_FILES = {".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".model", ".jinja"}


def weights_in(places: Iterable[object], *more: object) -> str:
    """A digest that changes when a model file in any of these folders does."""
    paths = [Path(place).expanduser() for place in places if place and isinstance(place, str)]
    files = [
        file
        for path in paths
        if os.path.exists(path)  # noqa: PTH110  It does not raise on a name that is too long.
        for file in [*sorted(path.glob("*")), path]
        if (file.suffix in _MODEL_FILES or file.name.endswith("config.json")) and file.is_file()
    ]
    versions = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns) for file in files]
    return f"weights {fingerprint([versions, *more])}"
