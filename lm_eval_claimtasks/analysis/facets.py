"""The facets of a run's claims, and the slices that they cut the claims into."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.sheets import column_name

GOLD = "gold"
"""The facet that slices the claims by their gold label."""

Facets = dict[str, dict[str, set[str]]]
"""For each facet and each of its values, the ids of the claims. A claim may have several values."""


@dataclass(frozen=True)
class Slice:
    facet: str
    name: str
    ids: Collection[str]


def facets_of(run: Run, claims: Sequence[Claim], options: Options) -> tuple[Facets, list[str]]:
    """The claims' own facets and those in the run's data folder, with a remark on each missing."""
    facets = _logged_facets(claims)
    try:
        in_folder = run.spec.more_facets(run.options(options))
    except ClaimTasksError as error:
        return facets, [f"No facets from the data folder: {error}"]
    remarks = []
    for facet, values_by_id in in_folder.items():
        members = defaultdict(set)
        for claim in claims:
            for value in values_by_id.get(claim.id, ()):
                members[value].add(claim.id)
        if members:
            facets[facet] = _largest_first(members)
        elif values_by_id:
            remarks.append(f"No slices by {facet}: none of these claims has one.")
        else:
            remarks.append(f"No slices by {facet}: its file is not available.")
    return facets, remarks


def choose_slices(
    runs: Sequence[Run], names: Sequence[str], options: Options
) -> list[tuple[list[Slice], list[str]]]:
    """For each run, the slices by the named facets, and remarks on the facets that it lacks."""
    if not names:
        return [([], []) for _ in runs]
    available = [_available_facets(run, names, options) for run in runs]
    known = list(dict.fromkeys(facet for facets, _ in available for facet in facets))
    if unknown := [name for name in names if not _matching(name, known)]:
        causes = dict.fromkeys(remark for _, remarks in available for remark in remarks)
        message = f"There is no facet {', '.join(unknown)}. The facets: {', '.join(known)}."
        raise ClaimTasksError(" ".join([message, *causes]))
    chosen = []
    for run, (facets, remarks) in zip(runs, available, strict=True):
        matched = dict.fromkeys(facet for name in names for facet in _matching(name, facets))
        slices = [part for facet in matched for part in _slices(run, facet, facets[facet])]
        lacking = [f"This task has no facet {n}." for n in names if not _matching(n, facets)]
        chosen.append((slices, [*remarks, *lacking]))
    return chosen


def _available_facets(run: Run, names: Sequence[str], options: Options) -> tuple[Facets, list[str]]:
    """The data folder is read only for a name that the logged claims do not have."""
    claims = [record.claim for record in run.records]
    facets = _logged_facets(claims)
    remarks: list[str] = []
    if not all(_matching(name, [*facets, GOLD]) for name in names):
        facets, remarks = facets_of(run, claims, options)
    if GOLD in facets:  # A column of the user's own file.
        facets[f"{GOLD} column"] = facets.pop(GOLD)
    labels = run.spec.setting.labels
    facets[GOLD] = {label: {c.id for c in claims if c.label == label} for label in labels}
    return facets, remarks


def _logged_facets(claims: Iterable[Claim]) -> Facets:
    facets: Facets = defaultdict(lambda: defaultdict(set))
    for claim in claims:
        for facet, values in claim.facets.items():
            for value in values:
                facets[facet][value].add(claim.id)
    return {facet: _largest_first(members) for facet, members in facets.items()}


def _matching(name: str, facets: Collection[str]) -> list[str]:
    """The facet of this name, or else those that are another spelling of it."""
    if name in facets:
        return [name]
    return [facet for facet in facets if _spelling_key(facet) == _spelling_key(name)]


def _spelling_key(facet: str) -> str:
    """Equal for "chart type", "Chart_type" and "chart"."""
    return column_name(facet).removesuffix("_type")


def _slices(run: Run, facet: str, members: dict[str, set[str]]) -> list[Slice]:
    """One for each value, and one for each group of values that the benchmark reports together."""
    slices = dict(members)
    for name, (its_facet, values) in run.spec.setting.own_metrics.slices.items():
        if its_facet == facet and len(values) > 1:
            slices[name] = {claim_id for value in values for claim_id in members.get(value, ())}
    return [Slice(facet, name, ids) for name, ids in slices.items() if ids]


def _largest_first(members: dict[str, set[str]]) -> dict[str, set[str]]:
    return dict(sorted(members.items(), key=lambda item: (-len(item[1]), item[0])))
