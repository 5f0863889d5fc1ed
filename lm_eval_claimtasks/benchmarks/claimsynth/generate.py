"""Write a generated data folder in the layouts of ClimateViz and SciClaimEval."""

import json
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from filelock import FileLock
from PIL.Image import Image

from lm_eval_claimtasks.benchmarks.claimsynth.climate_files import (
    SPLITS,
    claim_row,
    climate_files,
    split_charts,
)
from lm_eval_claimtasks.benchmarks.claimsynth.pair_files import pair_files
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.checksums import checksum, read_checksums
from lm_eval_claimtasks.files.disk import is_writable, read_json, replacing, write_atomically
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.store import GENERATED_MARKER

# Raise it whenever a claim, a label, a table or a picture changes.
VERSION = 1
DEFAULT_SEED = 0
DEFAULT_CHARTS = 375
MAX_CHARTS = 20_000

BENCHMARK_FOLDERS = ("climateviz", "sciclaimeval")
CHECKSUMS_FILE = "generated_checksums.json"
SCRATCH_FILES = f".{'[0-9a-f]' * 32}.tmp"
SAVING_THREADS = 2
MAX_UNSAVED_IMAGES = 8

Recipe = dict[str, int | str]


def climate_rows(split: str, charts: int, seed: int) -> list[dict[str, str]]:
    """The rows of `ClimateViz_<split>.csv`, without drawing or writing anything."""
    _check_arguments(charts, seed)
    if split not in SPLITS:
        raise ClaimTasksError(f"There is no split {split!r}; choose from {', '.join(SPLITS)}.")
    return [
        claim_row(chart_id, chart, claim)
        for chart_id, chart, claims in split_charts(split, charts, seed)
        for claim in claims
    ]


def generate(folder: Path, charts: int = DEFAULT_CHARTS, seed: int = DEFAULT_SEED) -> None:
    """Fill `folder`, or finish an earlier attempt with the same arguments. Replaces no data."""
    _check_arguments(charts, seed)
    recipe: Recipe = {"generator": "claimsynth", "version": VERSION, "seed": seed, "charts": charts}
    try:
        # Checked before locking too, so that a finished or refused folder is not written to.
        if _is_complete(folder, recipe):
            return
        if not is_writable(folder):
            raise ClaimTasksError(f"{folder} is read-only. Generate into a writable folder.")
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".generated.lock"):
            if not _is_complete(folder, recipe):
                write_atomically(
                    folder / GENERATED_MARKER, json.dumps(recipe | {"complete": False})
                )
                _clear_scratch_files(folder)
                _write_missing_files(folder, charts, seed)
                _write_checksums(folder)
                write_atomically(folder / GENERATED_MARKER, json.dumps(recipe | {"complete": True}))
    except OSError as error:
        raise ClaimTasksError(
            f"Cannot generate into {folder}: {error}. Fix that and run the same command "
            "again, or name another folder."
        ) from None


def expected_checksums(folder: Path) -> Mapping[str, str]:
    """By name, what each file of a generated folder had when it was written."""
    if (folder / CHECKSUMS_FILE).exists():
        return read_checksums(folder / CHECKSUMS_FILE)
    return _text_checksums(folder / GENERATED_MARKER)


@until_changed
def _text_checksums(marker: Path) -> dict[str, str]:
    """For a folder with no list of checksums. Pictures are left out: they vary with matplotlib."""
    recipe = read_json(marker)
    charts, seed = recipe.get("charts"), recipe.get("seed")
    _check_arguments(charts, seed)
    files = chain(climate_files(charts, seed), pair_files(charts, seed))
    return {name: checksum(text.encode()) for name, text in files if isinstance(text, str)}


def _write_checksums(folder: Path) -> None:
    files = sorted(path for name in BENCHMARK_FOLDERS for path in (folder / name).rglob("*.*"))
    listed = {path.relative_to(folder).as_posix(): checksum(path.read_bytes()) for path in files}
    write_atomically(folder / CHECKSUMS_FILE, json.dumps(listed, indent=0))


def _check_arguments(charts: object, seed: object) -> None:
    if type(charts) is not int or not 1 <= charts <= MAX_CHARTS:
        raise ClaimTasksError(
            f"The number of charts must be a whole number from 1 to {MAX_CHARTS:,}, not {charts!r}."
        )
    if type(seed) is not int:
        raise ClaimTasksError(f"The seed must be a whole number, not {seed!r}.")


def _is_complete(folder: Path, recipe: Recipe) -> bool:
    """Whether `folder` holds all of `recipe`'s data. Refuses one that holds any other data."""
    # Content is looked for first: another process writes its marker before any content.
    occupied = [name for name in BENCHMARK_FOLDERS if _has_content(folder / name)]
    if not (folder / GENERATED_MARKER).exists():
        if occupied:
            raise ClaimTasksError(
                f"{folder / occupied[0]} holds data that was not generated here, and generated "
                "data must not be mixed with it. Generate into a new or empty folder."
            )
        return False
    found = read_json(folder / GENERATED_MARKER)
    if not isinstance(found, dict) or found.get("generator") != recipe["generator"]:
        raise ClaimTasksError(
            f"{folder / GENERATED_MARKER} was not written by claimsynth. "
            "Generate into a new or empty folder."
        )
    if other := [key for key in recipe if found.get(key) != recipe[key]]:
        differences = "; ".join(f"{key} {found.get(key)}, not {recipe[key]}" for key in other)
        raise ClaimTasksError(
            f"{folder} was generated with {differences}. Generate into a new folder, or delete "
            "this one first if it holds nothing of yours."
        )
    return found.get("complete") is True


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _clear_scratch_files(folder: Path) -> None:
    below = (path for name in BENCHMARK_FOLDERS for path in (folder / name).rglob(SCRATCH_FILES))
    for path in [*folder.glob(SCRATCH_FILES), *below]:
        path.unlink(missing_ok=True)


def _write_missing_files(folder: Path, charts: int, seed: int) -> None:
    from lm_eval_claimtasks.benchmarks.claimsynth.drawing import draw  # Imports matplotlib.

    # Compression is half of the work and releases the GIL. Threads, unlike worker processes,
    # are safe in a script with no main guard and beside torch.
    with ThreadPoolExecutor(SAVING_THREADS) as pool:
        saving: deque[Future[None]] = deque()
        for name, content in chain(climate_files(charts, seed), pair_files(charts, seed)):
            if (path := folder / name).exists():
                continue
            if isinstance(content, str):
                write_atomically(path, content)
            else:
                saving.append(pool.submit(_save, draw(content), path))
            if len(saving) > MAX_UNSAVED_IMAGES:
                saving.popleft().result()
        for future in saving:
            future.result()


def _save(image: Image, path: Path) -> None:
    with replacing(path) as scratch:
        image.save(scratch, "PNG", compress_level=1)
