"""`claimtasks leaderboard`: runs ranked among those with the same data and prompts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal

from lm_eval_claimtasks.analysis.facets import Slice, choose_slices
from lm_eval_claimtasks.analysis.reading.runs import Run, Sample, remarks_on
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.bootstrap import (
    SIGNIFICANCE,
    Estimate,
    cluster_sizes,
    estimates,
    p_values,
)

Published = Literal["baselines", "all", "none"]


@dataclass(frozen=True)
class Score:
    """One metric of one run, on all the claims or on a slice of them."""

    metric: str
    facet: str | None
    slice: str | None
    claims: int
    pairs: int | None
    """The complete pairs, for a metric that counts pairs."""
    value: float | None
    low: float | None
    high: float | None
    best: bool


@dataclass(frozen=True)
class Standing:
    rank: int | None
    name: str
    model: str
    value: float | None
    low: float | None
    high: float | None
    official: bool
    published: bool
    submission: bool
    choices: Sequence[str]
    notes: Sequence[str]
    """All that is shown beside the score, the choices included."""
    signature: str | None
    not_apart_from: list[str]
    p: dict[str, float]
    """Of the paired test against each other run."""
    scores: list[Score]


@dataclass(frozen=True)
class Board:
    task: str
    metric: str
    claims: int
    official: bool
    digest: str | None
    """Of the data and prompts, where that tells it from another board of the task."""
    runs: list[Standing]
    remarks: list[str]


def leaderboards(
    runs: Sequence[Run],
    options: Options,
    metrics: Sequence[str] = (),
    published: Published = "baselines",
    facets: Sequence[str] = (),
) -> list[Board]:
    """Each board is ranked by the first of the metrics that its task has."""
    known = dict.fromkeys(metric for run in runs for metric in run.metrics)
    if unknown := [metric for metric in metrics if metric not in known]:
        tasks = ", ".join(dict.fromkeys(run.spec.name for run in runs))
        raise ClaimTasksError(f"{tasks} has no {', '.join(unknown)}, only {', '.join(known)}.")
    groups = _groups(runs)
    sliced = choose_slices([members[0] for members in groups], facets, options)
    alike = Counter(map(_kind, (members[0] for members in groups)))
    boards = []
    for members, (slices, remarks) in zip(groups, sliced, strict=True):
        first = members[0]
        shown = [m for m in dict.fromkeys(metrics) if any(m in run.metrics for run in members)]
        if metrics and not shown:
            remarks.append(f"This task has no {', '.join(metrics)}.")
        shown = shown or [first.spec.primary_metric]
        if any(metric.startswith("macro_f1") for metric in shown):
            remarks += _on_absent_labels(first, slices)
        digest = first.board[:8] if alike[_kind(first)] > 1 else None
        if digest:
            remarks.append("Another board of this task has runs with other data or prompts.")
        official = _on_official_board(first)
        theirs = _published(first, options, published) if official else []
        standings = _standings([*members, *theirs], shown, slices)
        about = first.spec.name, shown[0], len(first.records), official, digest
        boards.append(Board(*about, standings, [*remarks_on(members), *remarks]))
    return boards


def _on_absent_labels(run: Run, slices: Sequence[Slice]) -> list[str]:
    gold, labels = {r.claim.id: r.claim.label for r in run.records}, set(run.spec.setting.labels)
    lacking = [part.name for part in slices if labels - {gold[name] for name in part.ids}]
    said = "Macro-F1 averages over all the task's labels, so it cannot reach 1 where one is absent"
    return [f"{said}: {', '.join(lacking)}."] if lacking else []


def _on_official_board(run: Run) -> bool:
    return bool(run.release) if run.submission else run.official


def _kind(run: Run) -> tuple[str, bool, int]:
    return run.spec.name, not _on_official_board(run), len(run.records)


def _groups(runs: Sequence[Run]) -> list[list[Run]]:
    """A submission's prompts are unknown, so it joins each board that has its claims."""
    groups: dict[tuple[object, ...], list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.submission):
        place = _kind(run), run.claims_key
        joined = [key for key in groups if run.submission and key[:2] == place]
        for key in joined or [(*place, run.board)]:
            groups.setdefault(key, []).append(run)
    return sorted(groups.values(), key=lambda members: _kind(members[0])[:2])


def _published(run: Run, options: Options, which: Published) -> list[Run]:
    if which == "none" or not run.spec.setting.submission:
        return []
    claims = [record.claim for record in run.records]
    return [
        Run(
            model=theirs.name,
            spec=run.spec,
            source=run.source,
            samples=[Sample(Record(claim, theirs.predictions.get(claim.id))) for claim in claims],
            official=True,
            release=run.release,
            size=run.size,
            data_folder=run.data_folder,
            published=True,
        )
        for theirs in run.spec.reader(run.options(options)).published_runs(claims)
        if which == "all" or theirs.baseline
    ]


def _standings(runs: list[Run], metrics: Sequence[str], slices: Sequence[Slice]) -> list[Standing]:
    columns = [column for part in (None, *slices) for column in _columns(runs, metrics, part)]
    sign = -1 if runs[0].spec.higher_is_better(metrics[0]) is False else 1
    merit = {n: sign * score.value for n, score in enumerate(columns[0]) if score.value is not None}
    ranked = sorted(merit, key=lambda n: -merit[n])
    statistics = {n: runs[n].tally.statistic(metrics[0]) for n in ranked}
    pairs = list(combinations(ranked, 2))
    p: list[dict[str, float]] = [{} for _ in runs]
    tested = p_values([(statistics[a], statistics[b]) for a, b in pairs])
    for (a, b), chance in zip(pairs, tested, strict=True):
        p[a][runs[b].name] = p[b][runs[a].name] = chance
    return [
        Standing(
            rank=1 + sum(other > merit[n] for other in merit.values()) if n in merit else None,
            name=(run := runs[n]).name,
            model=run.model,
            value=columns[0][n].value,
            low=columns[0][n].low,
            high=columns[0][n].high,
            official=run.official,
            published=run.published,
            submission=run.submission,
            choices=run.choices,
            notes=run.marks,
            signature=run.signature or None,
            not_apart_from=[name for name, chance in p[n].items() if chance >= SIGNIFICANCE],
            p=p[n],
            scores=[column[n] for column in columns],
        )
        for n in dict.fromkeys([*ranked, *range(len(runs))])
    ]


def _columns(runs: list[Run], metrics: Sequence[str], part: Slice | None) -> list[list[Score]]:
    """For each metric, every run's score on the slice."""
    tallies = [run.within(part.ids) if part else run.tally for run in runs]
    facet, name = (part.facet, part.name) if part else (None, None)
    columns = []
    for metric in metrics:
        having = {
            n: tallies[n].statistic(metric) for n, r in enumerate(runs) if metric in r.metrics
        }
        found = dict(zip(having, estimates([*having.values()]), strict=True))
        values = [each.value for each in found.values() if each.value is not None]
        higher = runs[0].spec.higher_is_better(metric)
        best = None if higher is None else (max if higher else min)(values, default=None)
        counted = next(iter(having.values()))
        pairs = int(cluster_sizes(counted).sum()) if metric.startswith("pair_") else None
        blank = Score(metric, facet, name, len(tallies[0].records), pairs, None, None, None, False)
        columns.append([_filled(blank, found.get(n), best) for n in range(len(runs))])
    return columns


def _filled(blank: Score, found: Estimate | None, best: float | None) -> Score:
    if found is None or not (interval := found.interval()):
        return blank
    low, high = interval
    return replace(blank, value=found.value, low=low, high=high, best=found.value == best)
