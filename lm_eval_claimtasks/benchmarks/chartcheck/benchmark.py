"""ChartCheck's files, where its charts are, and the published scores."""

from collections.abc import Collection, Mapping
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote, urlsplit

from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.core.benchmarks import Benchmark, Figure
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.settings import Setting
from lm_eval_claimtasks.files.downloads import GitHubFile, WebImage
from lm_eval_claimtasks.files.sheets import as_id
from lm_eval_claimtasks.tasks.claim_table import Fields
from lm_eval_claimtasks.tasks.table_reader import PinnedFile, PinnedReader

_REPOSITORY = "mubasharaak/chartfc_dataset_wikicommons"
_LATEST = "9fa228a0742a012408a1c7296e58618bff6922bf"
# The latest commit put the uncorrected test 1 back.
_CORRECTED = "6e279e40eceacd98b771660d79b6a08228d753ab"
_CHECKSUMS = {
    "test.csv": "2999e0dd05f60192165f6753de683e0e9ddb372e02afd2f6dca0b843a0eadfe0",
    "test_two.csv": "a815a008865cd9762ecacb19a39a39409bf91060679084a643df19256455cb93",
    "train.csv": "adebf8e5be2d890547d322809b6c2be1d49f0a9c167da0743b2be47421a571cc",
}
_IMAGES = "chartcheck/images"
_ACCURACIES = {
    "Paper: DePlot and DeBERTa, fine-tuned": {"test1": 0.750, "test2": 0.725},
    "Paper: GPT-4V, zero-shot": {"test1": 0.738, "test2": 0.720},
    "People (a sample, from the authors' ratings)": {"test1": 0.957},
}


def _pinned(name: str, revision: str, digest: str) -> PinnedFile:
    remote = GitHubFile(_REPOSITORY, revision, f"data/dataset/{name}", _CHECKSUMS[name])
    return PinnedFile(f"chartcheck/{name}", remote, digest)


_FILES = {
    "test1": _pinned("test.csv", _CORRECTED, "b1739f47f9125333"),
    "test2": _pinned("test_two.csv", _LATEST, "9e91f2453bb34856"),
    "train": _pinned("train.csv", _LATEST, "71419292be5188b0"),
}


class ChartCheckReader(PinnedReader):
    FILES = _FILES
    COLUMNS = ("chart_img", "caption", "label", "claim")

    def fields(self, cells: Mapping[str, Any]) -> Fields:
        """The explanation is left out, because it may state the verdict."""
        chart = _file_name(cells["chart_img"])
        number = as_id(cells.get("id") or cells.get("unnamed_0") or cells.get("", ""), "id")
        kind = "has a number" if any(map(str.isdigit, cells["claim"])) else "has no number"
        fields: dict[str, Any] = {
            **{name: cells[name] for name in ("claim", "label", "caption")},
            "image": [chart],
            "cluster": chart,
            "facets": {"claim": kind},
        }
        if number:  # Each file counts from 0.
            fields["id"] = f"{self.split_name}-{number}"
        return fields

    def find_images(self, names: Collection[Path]) -> tuple[Mapping[Path, Path], str]:
        urls: dict[str, str] = {}
        clashes = []
        for row in self.rows.cells.values():
            url = row["chart_img"]
            first = urls.setdefault(_file_name(url), url)
            if url != first:
                clashes.append(url)
        refuse(
            clashes,
            f"Charts in {self.rows.source} with the file name of another",
            "Give each chart a name of its own.",
        )
        places = {name: self._place(str(name)) for name in names}
        remotes = {
            place: WebImage(_REPOSITORY, "unpinned", place, address=urls[str(name)])
            for name, place in places.items()
        }
        advice = (
            "ChartCheck's charts are only on its authors' server, which may be gone: ask them "
            f"(github.com/{_REPOSITORY}) for a copy, and put it in {self.folder / _IMAGES}, "
            "with each file named as in its address."
        )
        found, why = self.store.fetch_all(remotes, advice)
        return {name: found[place] for name, place in places.items() if place in found}, why

    def _place(self, name: str) -> str:
        """Some addresses are percent-encoded twice, and a file's name may be decoded or not."""
        forms = [f for f in (name, unquote(name), unquote(unquote(name))) if "/" not in f]
        places = [f"{_IMAGES}/{form}" for form in forms]
        return next((place for place in places if (self.folder / place).is_file()), places[0])


def _file_name(url: str) -> str:
    name = PurePosixPath(urlsplit(url).path).name
    if name in ("", "..") or "\\" in name:
        raise ValueError(f"the chart_img {url[:60]!r} names no file")
    return name


def _published(_setting: Setting, split: str) -> list[Figure]:
    return [Figure(name, "acc", by[split]) for name, by in _ACCURACIES.items() if split in by]


_TASKS = ("chartcheck_test1", "chartcheck_test2")
BENCHMARK = Benchmark(
    {"chart": Setting(verdicts("true", "false"), images=1)},
    tuple(_FILES),
    ChartCheckReader,
    main_tasks=_TASKS,
    published=_published,
    audited={name: name for name in _TASKS},
    blind_splits={"test1": "train", "test2": "train"},
)
