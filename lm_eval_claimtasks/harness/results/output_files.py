"""Checks on the files of `--output_path`. The harness only logs a failure to write them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import NamedTemporaryFile
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.adapter.tracker_files import LONGEST_TIME_STAMP, TrackerFiles

_RANDOM_LETTERS = 8
"""How many `tempfile` adds to a prefix."""
_PROBE_BYTES = 2**16


def require_writable(tracker: Any, tasks: Iterable[str]) -> None:
    """Write a trial file, whose name is as long as the longest real one."""
    files = TrackerFiles.of(tracker)
    if files is None:
        return
    paths = [files.samples(task, LONGEST_TIME_STAMP) for task in tasks]
    paths.append(files.results(LONGEST_TIME_STAMP))
    prefix = "x" * (max(len(path.name.encode()) for path in paths) - _RANDOM_LETTERS)
    try:
        files.folder.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile(buffering=0, prefix=prefix, dir=files.folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        raise ClaimTasksError(
            f"The results cannot be written in {files.folder}: {error.strerror}. Give another "
            "--output_path. If it ends in .json, no folder is named after the model."
        ) from None


@contextmanager
def require_saved(tracker: Any, results: Mapping[str, Any]) -> Iterator[None]:
    """When the block ends, the harness must have written the results and all their samples."""
    sample_counts = {task: len(samples) for task, samples in results.get("samples", {}).items()}
    yield
    files = TrackerFiles.of(tracker)
    if files and not _are_complete(files, sample_counts):
        raise ClaimTasksError(
            f"The results are incomplete in {files.folder}. Free some disk space, or give "
            "another --output_path. Then resume the run, which asks for no reply twice."
        )


def _are_complete(files: TrackerFiles, sample_counts: Mapping[str, int]) -> bool:
    if files.time_stamp is None:
        return False
    try:
        json.loads(files.results(files.time_stamp).read_bytes())
        for task, count in sample_counts.items():
            with files.samples(task, files.time_stamp).open("rb") as file:
                if sum(line.endswith(b"\n") for line in file) < count:
                    return False
    except (OSError, ValueError):
        return False
    return True
