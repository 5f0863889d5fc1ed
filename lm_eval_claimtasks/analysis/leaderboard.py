"""`claimtasks leaderboard`: runs ranked among those with the same data and prompts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lm_eval_claimtasks.analysis.facets import GOLD, Slice, choose_slices
from lm_eval_claimtasks.analysis.reading.runs import (
    Run,
    Sample,
    alike_in_probabilities,
    expanded_metrics,
    remarks_on,
    require_metrics,
)
from lm_eval_claimtasks.analysis.standings import QUOTED, Standing, quoted_standings, standings
from lm_eval_claimtasks.core.errors import first_few
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.scoring.metrics import label_metrics
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.differences import MIN_CLUSTERS

_ON_QUOTED_ROWS = (
    f'Rows marked "{QUOTED}" are the authors\' figures, from their own prompts and test claims. '
    "Without their predictions they have no rank, interval or test."
)
_ON_PAIR_RANKING = (
    "pair_rank_acc compares the two halves of a pair with each other, so it cannot be set against "
    "pair_acc. Runs without probabilities have no score or rank in it."
)


@dataclass(frozen=True)
class BoardChoices:
    """What the user asked the boards to show."""

    metrics: Sequence[str] = ()
    """Each board is ranked by the first of them that its task has."""
    facets: Sequence[str] = ()
    per_label: bool = False
    published: Literal["baselines", "all", "none"] = "baselines"


@dataclass(frozen=True)
class Board:
    task: str
    metric: str
    claims: int
    official: bool
    digest: str | None
    """Of the data and prompts. Set only if another board would have the same title."""
    runs: list[Standing]
    remarks: list[str]


class _BoardKind(NamedTuple):
    """The facts in a board's title."""

    task: str
    official: bool
    claims: int

    @classmethod
    def of(cls, run: Run) -> "_BoardKind":
        official = run.official
        if run.submission:  # It is not official itself, but is ranked among the runs that are.
            official = bool(run.release) and not run.control
        return cls(run.spec.name, official, len(run.records))


def leaderboards(runs: Sequence[Run], options: Options, choices: BoardChoices) -> list[Board]:
    tasks = ", ".join(dict.fromkeys(run.spec.name for run in runs))
    require_metrics(choices.metrics, (metric for run in runs for metric in run.metrics), tasks)
    groups = [alike_in_probabilities(members) for members in _groups(runs)]
    sliced = choose_slices([members[0] for members in groups], choices.facets, options)
    kinds = Counter(_BoardKind.of(members[0]) for members in groups)
    boards = []
    for members, (slices, slice_remarks) in zip(groups, sliced, strict=True):
        first, kind = members[0], _BoardKind.of(members[0])
        rows = _rows(members, slices, options, choices)
        shown = {score.metric for score in rows[0].scores}
        remarks = [*remarks_on(members, shown), *slice_remarks]
        digest = None
        if kinds[kind] > 1:
            digest = first.board[:8] or None
            remarks.append("Runs with other data or prompts are ranked separately.")
        remarks += _remarks_on_rows(rows, members, slices, choices)
        metric = rows[0].scores[0].metric
        boards.append(Board(kind.task, metric, kind.claims, kind.official, digest, rows, remarks))
    return boards


def _groups(runs: Sequence[Run]) -> list[list[Run]]:
    """The members of each board, by task, with official boards first."""
    groups: dict[tuple[_BoardKind, str, str | None, str], list[Run]] = {}
    for run in sorted(runs, key=lambda run: run.submission):
        own = _BoardKind.of(run), run.claims_key, run.control, run.board
        keys = [own]
        if run.submission:  # Its prompts are unknown, so it joins each board that has its claims.
            keys = [key for key in groups if key[:-1] == own[:-1]] or keys
        for key in keys:
            groups.setdefault(key, []).append(run)
    return [groups[key] for key in sorted(groups, key=lambda k: (k[0].task, not k[0].official))]


def _named_metrics(names: Sequence[str], members: Sequence[Run]) -> list[str]:
    """Those of the named metrics that any of the runs has."""
    metrics = expanded_metrics(names, members[0].spec.setting.labels)
    return [metric for metric in metrics if any(metric in run.metrics for run in members)]


def _rows(
    members: Sequence[Run], slices: Sequence[Slice], options: Options, choices: BoardChoices
) -> list[Standing]:
    first = members[0]
    named = _named_metrics(choices.metrics, members)
    metrics = named or [first.spec.primary_metric]
    of_labels = label_metrics(first.spec.setting.labels)
    if choices.per_label:
        metrics = _named_metrics([*metrics, *of_labels], members)
    # Among the claims of one gold label, precision is always 0 or 1, and macro-F1 and pair accuracy
    # mean little. So those slices get accuracy, unless a metric of all labels was named.
    by_gold = [metric for metric in named if metric not in of_labels]
    by_gold = by_gold or _named_metrics(["acc"], members) or metrics
    sliced = [(part, by_gold if part.facet == GOLD else metrics) for part in slices]
    if choices.published == "none" or not _BoardKind.of(first).official:
        return standings(members, metrics, sliced)
    if first.spec.setting.submission:
        theirs = _published_runs(first, options, only_baselines=choices.published == "baselines")
        theirs = [run for run in theirs if any(metric in run.metrics for metric in metrics)]
        return standings([*members, *theirs], metrics, sliced)
    rows = standings(members, metrics, sliced)
    return [*rows, *quoted_standings(first.spec.figures(first.release), rows[0].scores)]


def _published_runs(run: Run, options: Options, only_baselines: bool) -> list[Run]:
    """A shared task's runs, from the predictions that its organisers publish."""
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
        if theirs.baseline or not only_baselines
    ]


def _remarks_on_rows(
    rows: Sequence[Standing], members: Sequence[Run], slices: Sequence[Slice], choices: BoardChoices
) -> list[str]:
    first, scores = members[0], rows[0].scores
    remarks = []
    if choices.metrics and not _named_metrics(choices.metrics, members):
        remarks.append(f"This task has no {', '.join(choices.metrics)}.")
    averaged = {(score.facet, score.slice) for score in scores if "macro_f1" in score.metric}
    parts = [part for part in slices if (part.facet, part.name) in averaged]
    if lacking := [part.name for part in parts if _lacks_a_label(first, part)]:
        remarks.append(
            "Macro-F1 averages over all the task's labels, so it cannot reach 1 where one is "
            f"absent: {first_few(lacking, 20)}."
        )
    if any(score.metric == "pair_rank_acc" for score in scores):
        remarks.append(_ON_PAIR_RANKING)
    if rows[0].p and (clusters := scores[0].clusters or 0) < MIN_CLUSTERS:
        remarks.append(f"The clusters ({clusters}) are too few to tell the runs apart.")
    if any(QUOTED in row.notes for row in rows):
        remarks.append(_ON_QUOTED_ROWS)
    if choices.published == "all" and not _BoardKind.of(first).official:
        remarks.append("Published scores are shown only on a board of official runs.")
    return remarks


def _lacks_a_label(run: Run, part: Slice) -> bool:
    present = {run.by_id[claim_id].claim.label for claim_id in part.ids}
    return not present.issuperset(run.spec.setting.labels)
