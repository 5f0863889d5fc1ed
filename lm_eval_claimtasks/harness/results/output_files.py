"""The files of `--output_path`. The harness only logs a failure to write them, and goes on."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError

_TIME_STAMP = "_0000-00-00T00-00-00.000000.jsonl"
_RANDOM_LETTERS = 8


def require_writable(tracker: Any, tasks: Iterable[str]) -> None:
    if not (tracker and tracker.output_path):
        return
    folder, stem = _place(tracker)
    longest = max([stem, *(f"samples_{task}" for task in tasks)], key=len) + _TIME_STAMP
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(buffering=0, prefix=longest[_RANDOM_LETTERS:], dir=folder) as probe:
            probe.write(bytes(2**16))
    except OSError as error:
        raise ClaimTasksError(
            f"The results cannot be written in {folder}: {error.strerror}. Give another "
            "--output_path. One that ends in .json makes no folder named after the model."
        ) from None


@contextmanager
def require_saved(tracker: Any, results: Mapping[str, Any]) -> Iterator[None]:
    """On leaving, the harness must have written the results and all their samples."""
    lines = {task: len(samples) for task, samples in results.get("samples", {}).items()}
    yield
    if not (tracker and tracker.output_path):
        return
    (folder, stem), time = _place(tracker), getattr(tracker, "date_id", None)
    try:
        json.loads((folder / f"{stem}_{time}.json").read_bytes())
        for task, count in lines.items():
            with (folder / f"samples_{task}_{time}.jsonl").open("rb") as file:
                if sum(line.endswith(b"\n") for line in file) < count:
                    raise ValueError
    except (OSError, ValueError):
        raise ClaimTasksError(
            f"The results were not written whole in {folder}. Make room there, or give another "
            "--output_path, and run the command again: it asks for no reply twice."
        ) from None


def _place(tracker: Any) -> tuple[Path, str]:
    path = Path(tracker.output_path)
    if path.suffix == ".json":
        return path.parent, path.stem
    return path / str(tracker.general_config_tracker.model_name_sanitized), "results"
