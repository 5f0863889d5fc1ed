"""`claimtasks_evidence`: the same claims with their evidence removed, swapped or reversed.

A claim keeps its id, text, cluster and pair, so that a control can be paired with the plain run.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from more_itertools import map_reduce

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.tasks.spec import TaskSpec


def require_applicable(spec: TaskSpec, control: str | None) -> None:
    """Refuse what the task's setting rules out, before any file is downloaded."""
    chooses_an_image = spec.setting.answers.is_choice
    if control == "none" and chooses_an_image:
        raise _refusal(spec, control, "it asks which of two images is right. Use swapped")
    if control == "reversed" and not chooses_an_image:
        raise _refusal(
            spec,
            control,
            "it does not ask which of two images is right. Use none or swapped, or a task of "
            "SciClaimEval's subtask 2, such as sciclaimeval_val_evidence",
        )


def without_evidence(claim: Claim) -> Claim:
    return replace(claim, images=(), table="", caption="", context="")


def with_images_reversed(claim: Claim, labels: Sequence[str]) -> Claim:
    """A label names a position, so it changes with the images."""
    first, second = labels
    opposite = {first: second, second: first}
    label = opposite[claim.label] if claim.label else None
    return replace(claim, images=claim.images[::-1], label=label)


@dataclass(frozen=True)
class _Exhibit:
    """One piece of evidence, and the claims that have it."""

    claims: Sequence[Claim]
    parts: frozenset[str]
    """The digests of its images, and its table. With neither, its text."""
    clusters: frozenset[str]

    @property
    def kind(self) -> Hashable:
        """A prompt may call its evidence a table or a figure, so a donor's kind should match."""
        claim = self.claims[0]
        return len(claim.images), bool(claim.table), tuple(claim.facets.get("evidence", ()))

    def can_replace(self, other: "_Exhibit", cluster: str) -> bool:
        return cluster not in self.clusters and self.parts.isdisjoint(other.parts)


def with_evidence_swapped(
    spec: TaskSpec, claims: Sequence[Claim], pictures: Mapping[Path, Picture]
) -> list[Claim]:
    """Each claim gets the images and table of a claim in another cluster, and keeps its caption."""
    # A benchmark's own context is background from the paper. A user's context is evidence.
    swaps_context = spec.setting.context is None
    if not (exhibits := _exhibits(claims, pictures, swaps_context)):
        raise _refusal(spec, "swapped", "its claims have no image, table or text to swap")
    donors = dict(_draw_donors(spec, exhibits))
    swapped = []
    for claim in claims:
        donor = donors.get(claim.id, claim)  # A claim without evidence stays without.
        context = donor.context if swaps_context else claim.context
        swapped.append(replace(claim, images=donor.images, table=donor.table, context=context))
    return swapped


def _exhibits(
    claims: Sequence[Claim], pictures: Mapping[Path, Picture], with_context: bool
) -> list[_Exhibit]:
    """In a shuffled order that depends on the claims' ids alone."""

    def parts(claim: Claim) -> frozenset[str]:
        found = {pictures[path].digest for path in claim.images}
        if claim.table:
            found.add(claim.table)
        if with_context and claim.context and not found:
            found.add(claim.context)
        return frozenset(found)

    shuffled = sorted(claims, key=lambda claim: fingerprint(claim.id))
    return [
        _Exhibit(group, shared, frozenset(claim.cluster for claim in group))
        for shared, group in map_reduce(shuffled, parts).items()
        if shared
    ]


def _draw_donors(spec: TaskSpec, exhibits: Sequence[_Exhibit]) -> Iterator[tuple[str, Claim]]:
    """Each claim's id, and the claim whose evidence it gets.

    The exhibits of one kind form a ring, and each is replaced by the next one that can replace it.
    So claims that shared their evidence still do, and most exhibits are shown once.
    """
    for ring in map_reduce(exhibits, lambda exhibit: exhibit.kind).values():
        for place, own in enumerate(ring):
            for claim in own.claims:
                following = (ring[(place + step) % len(ring)] for step in range(1, len(ring)))
                candidates = chain(following, exhibits)
                donor = next((e for e in candidates if e.can_replace(own, claim.cluster)), None)
                if donor is None:
                    why = f"no other cluster has evidence that differs from that of {claim.id}"
                    raise _refusal(spec, "swapped", f"{why}. Use none")
                yield claim.id, donor.claims[0]


def _refusal(spec: TaskSpec, control: str, why: str) -> ClaimTasksError:
    return ClaimTasksError(f'claimtasks_evidence "{control}" cannot apply to {spec.name}: {why}.')
