"""Which file or table row belongs to which chart. A name that fits two charts is not used."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from lm_eval_claimtasks.benchmarks.climateviz.rows import Chart, slug
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.files.disk import read_bytes

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".bmp", ".tif", ".tiff")

# These name two charts in the whole data set, though a subset of its rows may show only one.
_SHARED_NAMES = ("580000211", "wyoming_average_temperature_anomalies_1895_2020")


class ChartNames:
    def __init__(self, charts: Iterable[Chart]) -> None:
        self._by_name: dict[str, set[Chart]] = defaultdict(set)
        self._by_title: dict[str, set[Chart]] = defaultdict(set)
        for chart in {(chart, chart.title): chart for chart in charts}.values():
            # The authors' graph files drop the punctuation that their image files replace.
            unpunctuated = slug(re.sub(r"[^\w\s-]", "", chart.caption))
            for name in (slug(chart.id), chart.caption_slug, unpunctuated):
                self._by_name[name].add(chart)
            self._by_title[slug(_stem(chart.title))].add(chart)

    def candidates(self, name: str) -> Collection[Chart]:
        return self._by_name.get(name, ()) if name else ()

    def chart_named(self, name: str) -> Chart | None:
        """The one chart with this id or caption, given as a slug."""
        return None if name in _SHARED_NAMES else _only(self.candidates(name))

    def is_named_by_title_only(self, path: Path) -> bool:
        name = slug(path.stem)
        return name not in self._by_name and name in self._by_title

    def file_stem(self, chart: Chart) -> str | None:
        names = slug(chart.id), chart.caption_slug
        return next((name for name in names if self.chart_named(name) == chart), None)

    def assign(self, paths: Iterable[Path]) -> dict[Chart, Path]:
        found: dict[Chart, list[Path]] = defaultdict(list)
        for path in paths:
            name = slug(path.stem)
            by_title = _only(self._by_title[name]) if self.is_named_by_title_only(path) else None
            if chart := by_title or self.chart_named(name):
                found[chart].append(path)
        refuse(
            (
                f"chart {chart.id}: {' and '.join(map(str, files))}"
                for chart, files in found.items()
                if len(files) > 1 and len(set(map(read_bytes, files))) > 1
            ),
            "Charts that have two different files",
            "Keep the right one of each.",
        )
        return {chart: files[0] for chart, files in found.items()}


def list_files(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """Through subfolders and links, without hidden files such as macOS's `._NAME`."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := Path(parent).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(parent, name)


def _only(charts: Collection[Chart]) -> Chart | None:
    return next(iter(charts)) if len(charts) == 1 else None


def _stem(title: str) -> str:
    return title.rpartition(".")[0] if title.lower().endswith(IMAGE_SUFFIXES) else title
