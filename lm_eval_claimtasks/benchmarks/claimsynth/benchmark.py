"""The generated benchmark, read through the real benchmarks' own readers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lm_eval_claimtasks.benchmarks.claimsynth.generate import (
    DEFAULT_CHARTS,
    DEFAULT_SEED,
    VERSION,
    climate_rows,
    expected_checksums,
    generate,
)
from lm_eval_claimtasks.benchmarks.climateviz import benchmark as climateviz
from lm_eval_claimtasks.benchmarks.climateviz.rows import to_rows
from lm_eval_claimtasks.benchmarks.sciclaimeval import benchmark as sciclaimeval
from lm_eval_claimtasks.core.benchmarks import Benchmark, BlindSplit
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, first_few, log
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import UNVERIFIED_IMAGES, Evidence, Reader, altered_files
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.files.checksums import has_checksum
from lm_eval_claimtasks.files.store import GENERATED_MARKER, Store
from lm_eval_claimtasks.locations import cache_folder

SETTINGS = {**climateviz.SETTINGS, "pairs": sciclaimeval.SETTINGS["main"]}


class ClaimSynthReader(Reader):
    def __init__(self, options: Options, setting: Setting, split: str) -> None:
        self.folder = _generated_folder(options)
        real = sciclaimeval if setting.labels == SETTINGS["pairs"].labels else climateviz
        if split not in real.BENCHMARK.splits:
            splits = ", ".join(real.BENCHMARK.splits)
            raise ClaimTasksError(
                f"test_split {split} is not a split of this setting: use {splits}."
            )
        here = options.model_copy(update={"data": self.folder, "val_version": "v1.1"})
        self._reader: Reader = real.BENCHMARK.reader(here, setting, split)

    def split(self) -> Split:
        recipe = Store(self.folder).generated
        version, seed, charts = (recipe.get(key) for key in ("version", "seed", "charts"))
        if (version, seed, charts) == (VERSION, DEFAULT_SEED, DEFAULT_CHARTS):
            return replace(self._reader.split(), release=f"claimsynth v{VERSION}", notes=())
        return replace(self._reader.split(), notes=(f"custom: seed {seed}, {charts} charts",))

    def references(self, claims: Sequence[Claim]) -> Evidence:
        return self._reader.references(claims)

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        """The real reader's evidence, checked against what was generated."""
        found = replace(self._reader.evidence(claims), verified=True)
        listed = {self.folder / n: each for n, each in expected_checksums(self.folder).items()}
        files = [path for path in listed if path.suffix != ".png" and path.exists()]
        images = {path for claim in found.claims for path in claim.images}
        if any(path.suffix == ".png" for path in listed):
            files += images
        elif images:
            found = replace(found, notes=(*found.notes, UNVERIFIED_IMAGES), verified=False)
        if altered := [str(path) for path in files if not has_checksum(path, listed.get(path))]:
            log.warning("Files that differ from what was generated: %s", first_few(altered))
            departures = (*found.departures, altered_files(altered))
            found = replace(found, departures=departures, verified=False)
        return found


def _generated_folder(options: Options) -> Path:
    """The data folder if it is a generated one and no other is asked for; else one in the cache."""
    unspecified = options.seed is None and options.charts is None
    if unspecified and (options.data_folder / GENERATED_MARKER).exists():
        return options.data_folder
    charts, seed = _size_and_seed(options)
    folder = cache_folder() / "claimsynth" / f"v{VERSION}-seed{seed}-charts{charts}"
    if not folder.exists():
        log.warning("Drawing the claimsynth data, once, in %s", folder)
    generate(folder, charts, seed)
    return folder


def _size_and_seed(options: Options) -> tuple[int, int]:
    return options.charts or DEFAULT_CHARTS, DEFAULT_SEED if options.seed is None else options.seed


def _audit_claims(options: Options) -> BlindSplit:
    """The test claims of two seeds. No picture is drawn for them."""
    charts, seed = _size_and_seed(options)
    testing, training = (_claims(charts, each) for each in (seed, seed + 1))
    return BlindSplit(f"seed {seed + 1} to seed {seed}", testing, training)


def _claims(charts: int, seed: int) -> list[Claim]:
    rows = climate_rows("test", charts, seed)
    cells = ({key.replace(" ", "_"): value for key, value in row.items()} for row in rows)
    return [row.claim for row in to_rows(enumerate(cells), "claimsynth")]


BENCHMARK = Benchmark(
    SETTINGS,
    ("test", "dev", "val"),
    ClaimSynthReader,
    shot_splits=climateviz.BENCHMARK.shot_splits,
    prediction_sheet=climateviz.BENCHMARK.prediction_sheet,
    pair_facet=sciclaimeval.BENCHMARK.pair_facet,
    audited={"claimsynth": "claimsynth_ct"},
    blind_splits=climateviz.BENCHMARK.blind_splits,
    audit_claims=_audit_claims,
)
