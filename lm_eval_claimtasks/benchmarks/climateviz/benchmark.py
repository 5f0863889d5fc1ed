"""ClimateViz's settings, and its claims with their evidence."""

from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lm_eval_claimtasks.benchmarks.climateviz.graphs import Graph
from lm_eval_claimtasks.benchmarks.climateviz.library import Library
from lm_eval_claimtasks.benchmarks.climateviz.published import published
from lm_eval_claimtasks.benchmarks.climateviz.rows import REVISION, SPLITS, Chart, read_predictions
from lm_eval_claimtasks.benchmarks.verdicts import verdicts
from lm_eval_claimtasks.core.benchmarks import Benchmark
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import collect, first_few
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import CUSTOM_DATA, UNVERIFIED_IMAGES, Evidence, Reader
from lm_eval_claimtasks.core.settings import OwnMetrics, Setting
from lm_eval_claimtasks.files.once import until_changed
from lm_eval_claimtasks.files.web import UnavailableError

_ANSWERS = verdicts("support", "refute", "NEI")
_EXPLAINED = verdicts("support", "refute", "NEI", marker="### Fact-Checking Label:")
_setting = partial(Setting, own_metrics=OwnMetrics(f1={"f1_supported": "support"}))
SETTINGS = {
    "ct": _setting(_ANSWERS, images=1),
    "ctt": _setting(_ANSWERS, images=1, table="chart"),
    "ct_explain": _setting(_EXPLAINED, images=1, explained=True),
    "ctt_explain": _setting(_EXPLAINED, images=1, table="chart", explained=True),
    "tt": _setting(_ANSWERS, table="chart"),
    "claim_only": _setting(_ANSWERS),
}
_read_graph = until_changed(Graph.read)
_AUTHORS = "ask the authors (github.com/Albasu120491/ClimateViz)"


class ClimateVizReader(Reader):
    def __init__(self, options: Options, setting: Setting, split: str) -> None:
        self.folder = options.data_folder
        self._library = Library(self.folder)
        self._setting = setting
        self._split = split

    def split(self) -> Split:
        try:
            claims = [row.claim for row in self._library.rows(self._split)]
        except UnavailableError as error:
            if self._setting.images and not self._library.charts_folder.exists():
                error.args = (f"{error} {self._how_to_get_charts}",)
            raise
        if self._library.store.generated:
            return Split(claims, len(claims), None, ("generated data, not ClimateViz",))
        if self._library.is_official(self._split):
            return Split(claims, len(claims), f"{self._split}@{REVISION[:7]}")
        return Split(claims, len(claims), None, (CUSTOM_DATA,))

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        found = self._complete(claims, self._setting)
        if self._library.store.generated:
            return found
        # Only the rows have published checksums.
        unverified = []
        if self._setting.images:
            unverified.append(UNVERIFIED_IMAGES)
        if self._setting.table:
            unverified.append("unverified tables")
        verified = not unverified and self._library.is_official(self._split)
        return replace(found, notes=(*unverified, *found.notes), verified=verified)

    def references(self, claims: Sequence[Claim]) -> Evidence:
        return self._complete(claims, replace(self._setting, images=0, table=None))

    def more_facets(self) -> Mapping[str, Mapping[str, Sequence[str]]]:
        return {"reasoning type": self._library.reasoning_types()} if self._split == "test" else {}

    def _complete(self, claims: Sequence[Claim], setting: Setting) -> Evidence:
        """The claims whose charts have every file that `setting` needs, with those filled in."""
        library = self._library
        charts = {row.chart.key: row.chart for row in library.rows(self._split)}
        needs = self._needs(setting)
        lacks = []
        for what, (present, advice) in needs.items():
            if absent := [c for c in claims if charts[c.cluster] not in present]:
                ids = sorted({charts[claim.cluster].id for claim in absent})
                lacks.append(
                    f"{len(absent):,} of {len(claims):,} claims have no {what} "
                    f"(classification_id {first_few(ids)}). {advice}"
                )
        ready = {
            key: chart
            for key, chart in charts.items()
            if all(chart in present for present, _ in needs.values())
        }
        graphs = self._graphs(ready) if setting.explained else {}
        complete = [
            replace(
                claim,
                images=(library.images[chart],) if setting.images else (),
                table=library.tables[chart] if setting.table else "",
                reference=graphs[claim.cluster].triplets if graphs else (),
            )
            for claim in claims
            if (chart := ready.get(claim.cluster))
        ]
        models = sorted({graph.labelled_by for graph in graphs.values() if graph.labelled_by})
        notes = (f"graphs model-labelled by {' and '.join(models)}",) if models else ()
        return Evidence(complete, lacks, notes, self._runnable(charts.values()) if lacks else ())

    def _runnable(self, charts: Collection[Chart]) -> tuple[str, ...]:
        """The tasks on this split that have all their files."""
        images = all(chart in self._library.images for chart in charts)
        tables = all(chart in self._library.tables for chart in charts)
        ready = {"claim_only": True, "ct": images, "tt": tables, "ctt": images and tables}
        ending = "" if self._split == "test" else f"_{self._split}"
        return tuple(f"climateviz_{name}{ending}" for name in ready if ready[name])

    @property
    def _how_to_get_charts(self) -> str:
        return (
            f"The charts are not public: {_AUTHORS}. They go in {self._library.charts_folder}, "
            "named by classification_id or by caption. A name that fits two charts is not used."
        )

    def _needs(self, setting: Setting) -> dict[str, tuple[Container[Chart], str]]:
        """For each kind of file: the charts that have one, and how to get the rest."""
        library = self._library
        needs: dict[str, tuple[Container[Chart], str]] = {}
        if setting.images:
            needs["chart"] = library.images, self._how_to_get_charts
        if setting.table:
            when = "" if library.has_charts else " once you have the charts"
            needs["table"] = (
                library.tables,
                f"They go in {library.tables_file}: {_AUTHORS}, or run `claimtasks tables`{when}.",
            )
        if setting.explained:
            needs["gold graph"] = (
                library.graph_files,
                f"They go in {library.graphs_folder}: run `claimtasks graphs`, or {_AUTHORS}.",
            )
        return needs

    def _graphs(self, charts: Mapping[str, Chart]) -> dict[str, Graph]:
        return collect(
            lambda key: _read_graph(self._library.graph_files[charts[key]]),
            charts,
            "Gold graphs that cannot be read",
            "Correct them, or delete them and run `claimtasks graphs`.",
        )


_OTHER_SPLIT = {"test": "dev", "dev": "test"}
BENCHMARK = Benchmark(
    SETTINGS,
    SPLITS,
    ClimateVizReader,
    main_tasks=("climateviz_ctt", "climateviz_ctt_dev"),
    shot_splits=_OTHER_SPLIT,
    published=published,
    prediction_sheet=read_predictions,
    audited={"climateviz": "climateviz_claim_only"},
    blind_splits=_OTHER_SPLIT,
)
