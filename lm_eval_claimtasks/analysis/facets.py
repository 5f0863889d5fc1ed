"""The slices of a run's claims."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.sheets import column_name

Facets = dict[str, dict[str, set[str]]]
"""For each facet and each of its values, the ids of the claims. A claim may have several."""


@dataclass(frozen=True)
class Slice:
    facet: str
    name: str
    ids: Collection[str]


def _logged_facets(run: Run) -> Facets:
    """Those that the claims carry, which need no data folder."""
    facets: Facets = defaultdict(lambda: defaultdict(set))
    for record in run.records:
        for facet, values in record.claim.facets.items():
            for value in values:
                facets[facet][value].add(record.claim.id)
    return {facet: _largest_first(values) for facet, values in facets.items()}


def facets_of(run: Run, options: Options) -> tuple[Facets, list[str]]:
    """With those of the data folder, and a remark for each of them that could not be had."""
    facets, remarks = _logged_facets(run), []
    try:
        more = run.spec.more_facets(run.options(options))
    except ClaimTasksError as error:
        return facets, [f"No facets from the data folder: {error}"]
    for facet, by_id in more.items():
        values = defaultdict(set)
        for record in run.records:
            for value in by_id.get(record.claim.id, ()):
                values[value].add(record.claim.id)
        if values:
            facets[facet] = _largest_first(values)
        else:
            cause = "none of these claims has one" if by_id else "its file could not be had"
            remarks.append(f"No slices by {facet}: {cause}.")
    return facets, remarks


def choose_slices(
    runs: Sequence[Run], names: Sequence[str], options: Options
) -> list[tuple[list[Slice], list[str]]]:
    """For each run, the slices by the named facets, and remarks on those that it lacks."""
    wanted = {name: _key(name) for name in names}
    known: Facets = {}
    chosen, causes = [], []
    for run in runs:
        facets, remarks = _logged_facets(run), list[str]()
        if not set(wanted.values()) <= set(map(_key, facets)):
            facets, remarks = facets_of(run, options)
        known |= facets
        causes += remarks
        slices = []
        for name, key in wanted.items():
            matching = [name] if name in facets else [f for f in facets if _key(f) == key]
            slices += [part for f in matching for part in _slices(run, f, facets[f])]
            remarks += [] if matching else [f"This task has no facet {name}."]
        chosen.append((list({(part.facet, part.name): part for part in slices}.values()), remarks))
    if unknown := [name for name, key in wanted.items() if key not in map(_key, known)]:
        listed = (
            f"There is no facet {', '.join(unknown)}. The facets: {', '.join(known) or 'none'}."
        )
        raise ClaimTasksError(" ".join([listed, *dict.fromkeys(causes)]))
    return chosen


def _slices(run: Run, facet: str, values: dict[str, set[str]]) -> list[Slice]:
    """Each value, and then each group of values that the benchmark reports as one."""
    groups = {
        name: {claim for value in members for claim in values.get(value, ())}
        for name, (its_facet, members) in run.spec.setting.own_metrics.slices.items()
        if its_facet == facet and len(members) > 1
    }
    return [Slice(facet, name, ids) for name, ids in {**values, **groups}.items() if ids]


def _key(facet: str) -> str:
    """So that "chart type", "Chart_type" and "chart" are one name."""
    return column_name(facet).removesuffix("_type")


def _largest_first(values: dict[str, set[str]]) -> dict[str, set[str]]:
    return dict(sorted(values.items(), key=lambda item: (-len(item[1]), item[0])))
