"""Which claims two runs have in common, and whether their answers to them can be paired."""

from lm_eval_claimtasks.analysis.reading.runs import Run
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import first_few


def common_ids(first: Run, second: Run) -> set[str]:
    """Of the claims that both have, less those that a predictions file leaves out."""
    return (first.by_id.keys() & second.by_id.keys()) - {*first.left_out, *second.left_out}


def obstacle_to_pairing(first: Run, second: Run) -> str | None:
    """Why the two runs cannot be compared on their common claims; None if they can."""
    if not (ids := common_ids(first, second)):
        return "they have no id in common"
    if first.spec.setting.labels != second.spec.setting.labels:
        one, other = (", ".join(run.spec.setting.labels) for run in (first, second))
        return f"one chose among {one} and the other among {other}"
    theirs = {claim.id: claim for claim in second.plain_claims}
    changed = [c.id for c in first.plain_claims if c.id in ids and not _is_same(c, theirs[c.id])]
    if changed:
        return f"{len(changed):,} with another text, label, cluster or pair ({first_few(changed)})"
    return None


def _is_same(a: Claim, b: Claim) -> bool:
    """The gold labels for a predictions file may come without the claims' text."""
    if a.text and b.text and a.text != b.text:
        return False
    return (a.label, a.cluster, a.pair) == (b.label, b.cluster, b.pair)
