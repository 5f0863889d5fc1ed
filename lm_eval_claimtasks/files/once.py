"""Read a file once in each process, however many tasks ask for it."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from lm_eval_claimtasks.files.disk import version

Arguments = ParamSpec("Arguments")
Content = TypeVar("Content")


def until_changed(
    read: Callable[Concatenate[Path, Arguments], Content],
) -> Callable[Concatenate[Path, Arguments], Content]:
    """Cache the result of `read` until the file changes. Callers must not modify it."""
    kept: dict[object, tuple[object, Content]] = {}

    @wraps(read)
    def reading(path: Path, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Content:
        key, now = (path, args, *kwargs.items()), version(path)
        if key not in kept or kept[key][0] != now:
            kept[key] = now, read(path, *args, **kwargs)
        return kept[key][1]

    return reading
