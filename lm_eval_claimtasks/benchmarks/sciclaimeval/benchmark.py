"""SciClaimEval's settings, and its claims with their evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath

from lm_eval_claimtasks.benchmarks.sciclaimeval.organisers_results import RESULTS_FILE
from lm_eval_claimtasks.benchmarks.sciclaimeval.paper_scores import published
from lm_eval_claimtasks.benchmarks.sciclaimeval.release_rows import (
    CHOICES,
    VERDICTS,
    AnySample,
    ListedSample,
    ReleaseRow,
)
from lm_eval_claimtasks.benchmarks.sciclaimeval.releases import VAL_V1_0, ReleaseFiles
from lm_eval_claimtasks.benchmarks.sciclaimeval.texts import paper_text, table_json, table_source
from lm_eval_claimtasks.benchmarks.verdicts import choices, verdicts
from lm_eval_claimtasks.core.benchmarks import Benchmark
from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, collect, first_few, log
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.core.readers import (
    CUSTOM_DATA,
    Evidence,
    PublishedRun,
    Reader,
    altered_files,
)
from lm_eval_claimtasks.core.settings import OwnMetrics, Setting, Submission
from lm_eval_claimtasks.files.downloads import Remote

_SLICES = {
    "no_context": ("context", {"no"}),
    "use_context": ("context", {"yes", "other sources"}),
    "table": ("evidence", {"table"}),
    "figure": ("evidence", {"figure"}),
}
_subtask_1 = partial(
    Setting,
    verdicts(*VERDICTS, marker="<ans>"),
    primary_metric="pair_acc",
    own_metrics=OwnMetrics(_SLICES, f1={"f1_supported": VERDICTS[0]}),
    submission=Submission("claim_id", "pred_label"),
)
SETTINGS = {
    "main": _subtask_1(images=1, context="by row"),
    "with_context": _subtask_1(images=1, context="always"),
    "without_context": _subtask_1(images=1),
    "table_source": _subtask_1(table="source", context="by row"),
    "table_json": _subtask_1(table="json", context="by row"),
    "evidence": Setting(
        choices(*CHOICES, marker="<ans>"),
        images=2,
        context="by row",
        own_metrics=OwnMetrics(_SLICES, rates={"first_image_rate": CHOICES[0]}),
        submission=Submission("sample_id", "pred_label"),
    ),
}
# The results file's names for the evidence that a run was given, by our kind of table text.
_FORMATS = {None: {"png"}, "json": {"json"}, "source": {"tex", "latex", "html"}}
_UNVERIFIED = "unverified input"
_warn_once = cache(log.warning)
_TEXT_ROLES = ("paper_path", "evi_path_original", "tables_json")


def subtask_of(setting: Setting) -> int:
    return 2 if setting.labels == CHOICES else 1


class SciClaimEvalReader(Reader):
    def __init__(self, options: Options, setting: Setting, split: str) -> None:
        self.folder = options.data_folder
        self._split = "test" if split == "test" else "dev"
        self.files = ReleaseFiles(options, self._split, subtask_of(setting))
        self._options = options
        self._setting = setting

    def split(self) -> Split:
        return self._described(self.files.rows, with_input=True)

    def gold(self, submitted: bool) -> Split:
        if submitted or not self.files.has_input():
            return self._described(self.files.gold(), with_input=False)
        return self.split()

    def published_runs(self, claims: Sequence[Claim]) -> Sequence[PublishedRun]:
        if self._split != "test":
            return ()
        results, subtask = self.files.results, subtask_of(self._setting)
        gold = {sample.id: sample.label for sample in results.samples(subtask)}
        if any(gold.get(claim.id) != claim.label for claim in claims):
            raise ClaimTasksError(
                f"{results.path} does not have the labels of this run. "
                "Use the run's data folder, or --published none."
            )
        return results.published(subtask, _FORMATS[self._setting.table])

    def _described(self, rows: Sequence[ListedSample], with_input: bool) -> Split:
        claims = [_claim(row) for row in self._in_setting(rows)]
        labelled = sum(claim.label is not None for claim in claims)
        if self.files.store.generated:
            return Split(claims, labelled, None, ("generated data, not SciClaimEval",))
        if not (official := self.files.official_gold(with_input)):
            return Split(claims, labelled, None, (CUSTOM_DATA,))
        release = self.files.release
        notes = ("val v1.0",) if release is VAL_V1_0 else ()
        if self._split != "test" and not self.files.input_is_unaltered():
            return Split(claims, labelled, None, (*notes, _UNVERIFIED))
        # When the input is read too, `evidence` checks the results file.
        unaltered = True if with_input else self.files.results_are_unaltered()
        if unaltered is None:
            return Split(claims, labelled, None, (*notes, _UNVERIFIED))
        if not unaltered:
            return Split(claims, labelled, None, (*notes, altered_files([RESULTS_FILE[0]])))
        name = f"{self._split} {release.name}@{release.revision[:7]}"
        return Split(claims, len(self._in_setting(official)), name, notes)

    def _in_setting(self, rows: Sequence[AnySample]) -> list[AnySample]:
        return [row for row in rows if not self._setting.table or row.evi_type == "table"]

    def evidence(self, claims: Sequence[Claim]) -> Evidence:
        rows = {row.id: row for row in self.files.rows}
        needs = {claim.id: self._needs(rows[claim.id]) for claim in claims}
        wanted = (path for need in needs.values() for path in need.values() if path)
        places = {path: self.files.locate(path) for path in wanted}
        own_rows = not self.files.store.generated and not self.files.official_gold(with_input=True)
        found, why = self._fetch(dict(places.values()), own_rows)
        paths = {record: found[name] for record, (name, _) in places.items() if name in found}
        files, lacking = {}, []
        for claim_id, need in needs.items():
            have = {role: paths[path] for role, path in need.items() if path in paths}
            if absent := [path or f"no {role}" for role, path in need.items() if role not in have]:
                lacking.append(f"{claim_id}: {absent[0]}")
            else:
                files[claim_id] = have
        texts = collect(
            self._text,
            (item for have in files.values() for item in have.items() if item[0] in _TEXT_ROLES),
            "Files that cannot be read",
            "Replace them, or delete them to have them downloaded again.",
        )
        complete = [
            self._filled(c, rows[c.id], files[c.id], texts) for c in claims if c.id in files
        ]
        count = f"{len(lacking):,} of {len(claims):,} claims lack a file"
        lacks = []
        if lacking:
            lacks.append(f"{count} ({first_few(lacking, separator='; ')}). {why}".strip())
        has_checksums = not (own_rows or self.files.store.generated)
        departures = self._faults(paths) if has_checksums else ()
        verified = has_checksums and not departures
        budget = self._options.context_chars
        if budget != Options().context_chars and any(role == "paper_path" for role, _ in texts):
            departures += (f"context budget {budget:,}",)
        return Evidence(complete, lacks, departures=departures, verified=verified)

    def _fetch(self, remotes: Mapping[str, Remote], own_rows: bool) -> tuple[dict[str, Path], str]:
        store = self.files.store
        if not (own_rows and self.files.input_is_unaltered() is False):
            return store.fetch_all(remotes, self.files.release.advice)
        # Each release has other pictures under the same names.
        found = {name: path for name in remotes if (path := store.find(name, remotes[name]))}
        return found, "These rows are not from an official release, so no file is downloaded."

    def _faults(self, paths: Mapping[str, Path]) -> tuple[str, ...]:
        """How the files compare with their publisher's checksums."""
        files = self.files
        intact = {str(path): files.is_unaltered(name, path) for name, path in paths.items()}
        intact["the release file"] = files.input_is_unaltered()
        intact[RESULTS_FILE[0]] = files.results_are_unaltered()
        faults = []
        if altered := [name for name, same in intact.items() if same is False]:
            faults.append(altered_files(altered))
            _warn_once(
                f"Files that differ from SciClaimEval's: {first_few(altered)}. The result is not "
                "official. Delete them to have them downloaded again."
            )
        if None in intact.values():
            faults.append(_UNVERIFIED)
            _warn_once(
                "SciClaimEval's files cannot be checked, so the result is not official: "
                + files.why_unchecked
            )
        return tuple(faults)

    def _needs(self, row: ReleaseRow) -> dict[str, str | None]:
        """The record path of each file that the row's prompt is made from."""
        setting = self._setting
        needs: dict[str, str | None]
        if setting.table == "source":
            needs = {"evi_path_original": row.evi_path_original}
        elif setting.table == "json":
            name = PurePosixPath(row.evi_path or "").stem
            needs = {"tables_json": f"tables_json/{self._split}/{name}.json" if name else None}
        elif subtask_of(setting) == 2:
            needs = {"evidence_id_1": row.evidence_id_1, "evidence_id_2": row.evidence_id_2}
        else:
            needs = {"evi_path": row.evi_path}
        if setting.context == "by row" and row.use_context == "other sources":
            needs["paper_path"] = row.paper_path
        return needs

    def _text(self, file: tuple[str, Path]) -> str:
        role, path = file
        if role == "paper_path":
            return paper_text(path, self._options.context_chars)
        return table_json(path) if role == "tables_json" else table_source(path)

    def _filled(
        self,
        claim: Claim,
        row: ReleaseRow,
        files: Mapping[str, Path],
        texts: Mapping[tuple[str, Path], str],
    ) -> Claim:
        text = {role: texts[role, path] for role, path in files.items() if role in _TEXT_ROLES}
        mode = self._setting.context
        uses_sentences = mode == "always" or (mode == "by row" and row.use_context == "yes")
        return replace(
            claim,
            images=tuple(path for role, path in files.items() if role not in _TEXT_ROLES),
            table=text.get("evi_path_original") or text.get("tables_json", ""),
            context=row.context if uses_sentences else text.get("paper_path", ""),
        )


def _claim(row: ListedSample) -> Claim:
    facets = {
        "evidence": [row.evi_type],
        "context": [row.use_context],
        "domain": [row.domain.lower() or "unknown"],
        "edit": [row.operation or "unknown"],
    }
    if not isinstance(row, ReleaseRow):
        return Claim(row.id, row.label, row.paper_id or row.id, pair=row.pair, facets=facets)
    paper = row.paper_id or PurePosixPath(row.paper_path or "").stem.partition("_")[2] or row.id
    return Claim(row.id, row.label, paper, row.claim, row.caption, row.pair, facets)


BENCHMARK = Benchmark(
    SETTINGS,
    ("val", "test"),
    SciClaimEvalReader,
    main_tasks=tuple(
        f"sciclaimeval_{s}{end}" for s in ("test", "val") for end in ("", "_evidence")
    ),
    published=published,
    pair_facet="edit",
)
