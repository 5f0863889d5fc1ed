"""Where the pack's own files are."""

from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# A wheel holds the YAMLs inside the package. A checkout has them beside it, and a link to them.
_INSIDE = _PACKAGE / "task_yamls"
TASK_YAMLS = _INSIDE.resolve() if _INSIDE.is_dir() else _PACKAGE.parent / "task_yamls"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("lm-eval-claimtasks")
