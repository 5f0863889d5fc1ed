"""The ClimateViz part of a data folder: rows, and each chart's image, table and graph."""

from functools import cached_property
from pathlib import Path

from lm_eval_claimtasks.benchmarks.climateviz.naming import IMAGE_SUFFIXES, ChartNames, list_files
from lm_eval_claimtasks.benchmarks.climateviz.rows import (
    REASONING_FILE,
    SPLITS,
    Chart,
    ClimateVizRow,
    public_file,
    read_facts,
    read_rows,
    split_file,
)
from lm_eval_claimtasks.benchmarks.climateviz.tables import open_tables, read_tables
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.store import Store

# Digests of the rows' content, so that a file saved again by a spreadsheet is still official.
OFFICIAL = {"test": "f50b9b727c026d0c", "dev": "3376604233006035"}
_open_tables = until_changed(open_tables)


@until_changed
def _digest(path: Path) -> str:
    claims = [row.claim for row in read_rows(path)]
    return fingerprint(sorted((claim.id, claim.caption, claim.label) for claim in claims))


class Library:
    def __init__(self, root: Path) -> None:
        self.store = Store(root)
        self.charts_folder = root / "climateviz" / "charts"
        self.graphs_folder = root / "climateviz" / "graphs"
        self.tables_file = root / "climateviz" / "tables.csv"

    def rows(self, split: str) -> list[ClimateVizRow]:
        return read_rows(self.store.fetch(*split_file(split)))

    def local_splits(self) -> list[str]:
        return [split for split in SPLITS if self.store.find(*split_file(split))]

    def local_facts(self) -> list[tuple[Chart, str]]:
        paths = (self.store.find(*split_file(split)) for split in SPLITS)
        return [fact for path in paths if path for fact in read_facts(path)]

    def is_official(self, split: str) -> bool:
        return (
            split in OFFICIAL and _digest(self.store.fetch(*split_file(split))) == OFFICIAL[split]
        )

    def complete_official_splits(self) -> None:
        """Download the other splits if possible, unless the local rows are the user's own."""
        if any(map(self.is_official, self.local_splits())):
            for split in SPLITS:
                self.store.try_fetch(*split_file(split))

    @cached_property
    def names(self) -> ChartNames:
        names = ChartNames(chart for chart, _ in self.local_facts())
        if any(map(names.is_named_by_title_only, self._image_files)):
            # A title may be unique in this split, and also belong to a chart of another split.
            self.complete_official_splits()
            return ChartNames(chart for chart, _ in self.local_facts())
        return names

    @cached_property
    def images(self) -> dict[Chart, Path]:
        return self.names.assign(self._image_files)

    @cached_property
    def tables(self) -> dict[Chart, str]:
        return read_tables(_open_tables(self.tables_file), self.names)

    @cached_property
    def graph_files(self) -> dict[Chart, Path]:
        return self.names.assign(list_files(self.graphs_folder, (".json",)))

    @cached_property
    def _image_files(self) -> list[Path]:
        return list(list_files(self.charts_folder, IMAGE_SUFFIXES))

    @property
    def has_charts(self) -> bool:
        return bool(self._image_files)

    def reasoning_types(self) -> dict[str, list[str]]:
        """By claim id, for the test claims that have them. Empty if the file is unavailable."""
        path = self.store.try_fetch(*public_file(REASONING_FILE))
        if path is None:
            return {}
        types = {}
        for row in read_rows(path, ("reasoning_types",)):
            names = (name.strip() for name in row.cells["reasoning_types"].split(","))
            types[row.claim.id] = [name for name in names if name]
        return types

    def evaluated_charts(self) -> list[Chart]:
        """The charts of the splits that tasks evaluate, test first."""
        if not self.local_splits():
            self.rows("test")  # Downloads it, or says why it cannot.
        self.complete_official_splits()
        splits = [split for split in self.local_splits() if split in OFFICIAL]
        return list(dict.fromkeys(row.chart for split in splits for row in self.rows(split)))
