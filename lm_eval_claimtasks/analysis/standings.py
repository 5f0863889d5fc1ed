"""The rows of one leaderboard: each run's scores, its rank, and its tests against the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from more_itertools import map_reduce

from lm_eval_claimtasks.analysis.facets import Slice
from lm_eval_claimtasks.analysis.reading.runs import PUBLISHED, Run
from lm_eval_claimtasks.core.benchmarks import Figure
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.statistics.differences import SIGNIFICANCE, p_values
from lm_eval_claimtasks.scoring.statistics.intervals import korn_graubard

QUOTED = "as quoted"
"""Marks a row of a paper's figures, which has no predictions behind it."""


@dataclass(frozen=True)
class Score:
    """One metric of one run, on all the claims or on a slice of them."""

    metric: str
    facet: str | None
    slice: str | None
    claims: int
    pairs: int | None
    """The complete pairs, for a metric that counts pairs."""
    value: float | None = None
    low: float | None = None
    high: float | None = None
    best: bool = False
    clusters: int | None = None
    """How many the interval rests on."""


@dataclass(frozen=True, kw_only=True)
class Standing:
    rank: int | None = None
    name: str
    model: str
    model_id: str | None = None
    value: float | None
    low: float | None = None
    high: float | None = None
    official: bool = False
    published: bool
    submission: bool = False
    choices: Sequence[str] = ()
    notes: Sequence[str]
    """All that is shown beside the score, the choices included."""
    signature: str | None = None
    not_apart_from: list[str] = field(default_factory=list)
    p: dict[str, float] = field(default_factory=dict)
    """Of the paired test against each other run."""
    scores: list[Score]


def standings(
    runs: Sequence[Run], metrics: Sequence[str], sliced: Sequence[tuple[Slice, Sequence[str]]]
) -> list[Standing]:
    """Best first, by the first metric. `sliced` has each slice with the metrics to give for it."""
    whole = [run.tally for run in runs]
    columns = [_column(runs, whole, metric, None) for metric in metrics]
    for part, its_metrics in sliced:
        tallies = [run.within(part.ids) for run in runs]
        columns += [_column(runs, tallies, metric, part) for metric in its_metrics]
    ranks = _ranks(columns[0], runs[0].spec.higher_is_better(metrics[0]))
    ranked = sorted(ranks, key=lambda n: ranks[n])
    unranked = [n for n in range(len(runs)) if n not in ranks]
    tests = _paired_tests([runs[n] for n in ranked], metrics[0])
    return [
        _standing(runs[n], ranks.get(n), [column[n] for column in columns], tests)
        for n in [*ranked, *unranked]
    ]


def quoted_standings(figures: Sequence[Figure], columns: Sequence[Score]) -> list[Standing]:
    """A row for each system that a paper scores in one of the metrics of these columns."""
    rows = []
    for name, its_figures in map_reduce(figures, lambda figure: figure.name).items():
        values = {figure.metric: figure.value for figure in its_figures}
        scores = []
        for column in columns:
            value = None if column.facet else values.get(column.metric)
            scores.append(
                Score(column.metric, column.facet, column.slice, column.claims, column.pairs, value)
            )
        if any(score.value is not None for score in scores):
            rows.append(
                Standing(
                    name=name,
                    model=name,
                    value=scores[0].value,
                    published=True,
                    notes=[PUBLISHED, QUOTED],
                    scores=scores,
                )
            )
    return sorted(rows, key=lambda row: -(row.value or 0))


def _column(
    runs: Sequence[Run], tallies: Sequence[Tally], metric: str, part: Slice | None
) -> list[Score]:
    """Every run's score in one metric. At least one of the runs has the metric."""
    statistics = {
        n: tallies[n].statistic(metric) for n, r in enumerate(runs) if metric in r.metrics
    }
    blank = Score(
        metric=metric,
        facet=part.facet if part else None,
        slice=part.name if part else None,
        claims=len(tallies[0].records),
        pairs=next(iter(statistics.values())).size if metric.startswith("pair_") else None,
    )
    values = [each.value for each in statistics.values() if each.value is not None]
    best = _best(values, runs[0].spec.higher_is_better(metric))
    scores = [blank for _ in runs]
    for n, statistic in statistics.items():
        if statistic.value is not None:
            found = korn_graubard(statistic)
            scores[n] = replace(
                blank,
                value=found.value,
                low=found.low,
                high=found.high,
                best=found.value == best,
                clusters=found.clusters,
            )
    return scores


def _best(values: Sequence[float], higher_is_better: bool | None) -> float | None:
    if higher_is_better is None or not values:
        return None
    return max(values) if higher_is_better else min(values)


def _ranks(scores: Sequence[Score], higher_is_better: bool | None) -> dict[int, int]:
    """By position, for the scores that have a value. Equal scores share a rank."""
    sign = -1 if higher_is_better is False else 1
    merits = {n: sign * score.value for n, score in enumerate(scores) if score.value is not None}
    return {n: 1 + sum(other > merit for other in merits.values()) for n, merit in merits.items()}


def _paired_tests(runs: Sequence[Run], metric: str) -> dict[str, dict[str, float]]:
    """By the names of two runs, in either order, the p-value of their difference."""
    tests: dict[str, dict[str, float]] = {run.name: {} for run in runs}
    if len(runs) > 1:
        for (a, b), p in p_values([run.tally.statistic(metric) for run in runs]).items():
            tests[runs[a].name][runs[b].name] = tests[runs[b].name][runs[a].name] = p
    return tests


def _standing(
    run: Run, rank: int | None, scores: list[Score], tests: dict[str, dict[str, float]]
) -> Standing:
    its_tests = tests.get(run.name, {})
    return Standing(
        rank=rank,
        name=run.name,
        model=run.model,
        model_id=run.model_id,
        value=scores[0].value,
        low=scores[0].low,
        high=scores[0].high,
        official=run.official,
        published=run.published,
        submission=run.submission,
        choices=run.choices,
        notes=run.marks,
        signature=run.signature or None,
        not_apart_from=[name for name, p in its_tests.items() if p >= SIGNIFICANCE],
        p=its_tests,
        scores=scores,
    )
