"""`claimtasks leaderboard`: runs ranked among those on the same claims."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

from lm_eval_claimtasks.analysis.compare import SIGNIFICANCE
from lm_eval_claimtasks.analysis.runs import Run
from lm_eval_claimtasks.benchmarks.sciclaimeval.benchmark import SciClaimEvalReader, subtask_of
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.scoring.bootstrap import estimate, p_values
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record

Published = Literal["baselines", "all", "none"]


@dataclass(frozen=True)
class Entry:
    name: str
    tally: Tally
    published: bool = False
    notes: Sequence[str] = ()
    signature: str | None = None


@dataclass(frozen=True)
class Standing:
    rank: int | None
    name: str
    value: float | None
    low: float | None
    high: float | None
    official: bool
    published: bool
    notes: Sequence[str]
    signature: str | None
    not_apart_from: list[str]
    p: dict[str, float]
    """Of the paired test against each other run."""


@dataclass(frozen=True)
class Board:
    task: str
    metric: str
    claims: int
    official: bool
    runs: list[Standing]


def leaderboards(
    runs: Sequence[Run], options: Options, metric: str | None, published: Published
) -> list[Board]:
    """One board for each task's official runs, and one for each other set of claims."""
    groups: dict[tuple[str, bool, str], list[Run]] = {}
    for run in sorted(runs, key=lambda run: (run.spec.name, not run.official)):
        groups.setdefault((run.spec.name, run.official, run.claims_key), []).append(run)
    boards = []
    for (task, official, _), members in groups.items():
        first = members[0]
        ranked_by = metric or first.spec.primary_metric
        if lacking := [run for run in members if ranked_by not in run.metrics]:
            raise ClaimTasksError(
                f"{task} has no {ranked_by}, only {', '.join(lacking[0].metrics)}."
            )
        entries = [Entry(run.name, run.tally, False, _notes(run), run.signature) for run in members]
        theirs = _published(first, first.options(options), published) if official else []
        boards.append(_board(task, ranked_by, official, entries + theirs))
    return boards


def _notes(run: Run) -> list[str]:
    return [*run.notes, *([f"{run.shots}-shot"] if run.shots else [])]


def _published(run: Run, options: Options, which: Published) -> list[Entry]:
    spec = run.spec
    if which == "none" or (spec.benchmark_name, spec.split) != ("sciclaimeval", "test"):
        return []
    files = SciClaimEvalReader(options, spec.setting, spec.split).files
    subtask = subtask_of(spec.setting)
    gold = {sample.id: sample.label for sample in files.results.samples(subtask)}
    claims = [record.claim for record in run.records]
    if any(gold.get(claim.id) != claim.label for claim in claims):
        raise ClaimTasksError(
            f"{files.results.path} does not have the labels of {run.source}. "
            "Use the run's data folder, or --published none."
        )
    return [
        Entry(
            f"{theirs.team}: {theirs.method_name} ({theirs.file.removesuffix('.json')})",
            Tally([Record(claim, labels.get(claim.id)) for claim in claims], spec.setting.labels),
            published=True,
        )
        for theirs, labels in files.results.runs(subtask)
        if which == "all" or theirs.team == "baseline"
    ]


def _board(task: str, metric: str, official: bool, entries: list[Entry]) -> Board:
    estimates = {entry.name: estimate(entry.tally, [metric])[metric] for entry in entries}
    values = {name: found.value for name, found in estimates.items() if found.value is not None}
    entries = sorted(entries, key=lambda entry: -values.get(entry.name, -1))
    statistics = {e.name: e.tally.statistic(metric) for e in entries if e.name in values}
    pairs = list(combinations(statistics, 2))
    p: dict[str, dict[str, float]] = {entry.name: {} for entry in entries}
    tested = p_values([(statistics[a], statistics[b]) for a, b in pairs])
    for (a, b), chance in zip(pairs, tested, strict=True):
        p[a][b] = p[b][a] = chance
    standings = []
    for entry in entries:
        value, against = values.get(entry.name), p[entry.name]
        rank = None if value is None else 1 + sum(other > value for other in values.values())
        low, high = estimates[entry.name].interval() or (None, None)
        close = [name for name in statistics if against.get(name, 0) >= SIGNIFICANCE]
        about = official, entry.published, entry.notes, entry.signature
        standings.append(Standing(rank, entry.name, value, low, high, *about, close, against))
    return Board(task, metric, len(entries[0].tally.records), official, standings)
