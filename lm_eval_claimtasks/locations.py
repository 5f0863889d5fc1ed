"""Where the pack's own files are."""

from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).parent
# A wheel holds the YAMLs inside the package; a checkout has them beside it.
TASK_YAMLS = (_PACKAGE if (_PACKAGE / "task_yamls").is_dir() else _PACKAGE.parent) / "task_yamls"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("lm-eval-claimtasks")
