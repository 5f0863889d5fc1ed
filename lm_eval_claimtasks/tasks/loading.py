"""From a task and the user's options to checked claims, in sample order."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.core.readers import Evidence, Reader
from lm_eval_claimtasks.files.images import Picture, check_pictures
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.tasks import evidence_controls as controls
from lm_eval_claimtasks.tasks.sampling import in_sample_order
from lm_eval_claimtasks.tasks.spec import TaskSpec


class CannotRun(ClaimTasksError):
    """Files that a task needs are missing. A damaged file is a plain ClaimTasksError."""

    def __init__(self, spec: TaskSpec, evidence: Evidence) -> None:
        self.spec, self.evidence = spec, evidence
        lines = [f"{spec.name} cannot run:", *(f"- {lack}" for lack in evidence.lacks)]
        if evidence.claims:
            lines.append(
                f"- To evaluate only the {len(evidence.claims):,} claims that have their files, "
                f"as a result marked partial: {flag('skip_missing')}"
            )
        if evidence.instead:
            lines.append(f"- On the same claims, these run now: {', '.join(evidence.instead)}.")
        super().__init__("\n".join(lines))


@dataclass(frozen=True)
class Loaded:
    """A task's claims, with their evidence found and checked."""

    spec: TaskSpec
    """With the labels and metrics that this data has."""
    split: Split
    claims: Sequence[Claim]
    pictures: Mapping[Path, Picture]
    notes: tuple[str, ...]
    folder: Path
    departures: tuple[str, ...]
    evidence_verified: bool
    control: str | None = None
    """The value of `claimtasks_evidence` that the claims were changed by."""

    @cached_property
    def _labels(self) -> tuple[str, ...]:
        return self.spec.setting.labels

    def doc(self, claim: Claim) -> dict[str, Any]:
        """The claim as the harness holds, hashes and logs it. Prompt hooks get this."""
        doc: dict[str, Any] = {
            "id": claim.id,
            "claim": claim.text,
            "caption": claim.caption,
            "table": claim.table,
            "context": claim.context,
            "label": claim.label or "",
            "cluster": claim.cluster,
            "pair": claim.pair,
            "facets": claim.facets,
            "images": [self.pictures[path].key for path in claim.images],
            "reference": claim.reference,
        }
        if self.split.setting:
            doc["labels"] = list(self._labels)
        if self.control:
            doc["evidence_control"] = self.control
        return doc

    def image_names(self, claim: Claim) -> list[str]:
        """Relative to the folder, or absolute for a file that is elsewhere."""
        return [
            (path.relative_to(self.folder) if path.is_relative_to(self.folder) else path).as_posix()
            for path in claim.images
        ]


def claim_from_doc(doc: Mapping[str, Any], images: Iterable[Path] = ()) -> Claim:
    return Claim(
        doc["id"],
        doc["label"] or None,
        doc["cluster"],
        doc["claim"],
        doc["caption"],
        doc["pair"],
        doc["facets"],
        tuple(images),
        doc["table"],
        doc["context"],
        tuple(map(tuple, doc["reference"])),
    )


def load(spec: TaskSpec, options: Options) -> Loaded:
    controls.require_applicable(spec, options.evidence)
    reader = spec.reader(options)
    try:
        split = reader.split()
    except UnavailableError as error:
        raise CannotRun(spec, Evidence((), [str(error)])) from None
    evidence = find_evidence(reader, split.claims, options)
    if not split.claims:
        raise ClaimTasksError(
            f"{spec.name}: the data in {reader.folder} has no rows for this task."
        )
    if evidence.lacks and not (options.skip_missing and evidence.claims):
        raise CannotRun(spec, evidence)
    claims = in_sample_order(evidence.claims)
    loaded = with_images_checked(spec.fitted_to(split), reader, split, claims, options, evidence)
    for remark in split.remarks:
        log.info("%s: %s", spec.name, remark)
    return _under_control(loaded, options.evidence) if options.evidence else loaded


def find_evidence(reader: Reader, claims: Sequence[Claim], options: Options) -> Evidence:
    """Claims that are asked alone need no image or table files."""
    if options.evidence != "none":
        return reader.evidence(claims)
    if options.skip_missing:  # The claims of the plain run, to be paired with it.
        claims = reader.evidence(claims).claims or claims
    found = reader.references(claims)
    return replace(found, claims=[controls.without_evidence(claim) for claim in found.claims])


def with_images_checked(
    spec: TaskSpec,
    reader: Reader,
    split: Split,
    claims: Sequence[Claim],
    options: Options,
    evidence: Evidence,
) -> Loaded:
    paths = (path for claim in claims for path in claim.images)
    return Loaded(
        spec=spec,
        split=split,
        claims=claims,
        pictures=check_pictures(paths, options.max_image_side),
        notes=evidence.notes,
        folder=reader.folder,
        departures=tuple(each for each in evidence.departures if each not in split.notes),
        evidence_verified=evidence.verified,
    )


def _under_control(loaded: Loaded, control: str) -> Loaded:
    """Applied after the claims are ordered, so that `--limit` takes the same ones."""
    claims = loaded.claims
    if control == "swapped":
        claims = controls.with_evidence_swapped(loaded.spec, claims, loaded.pictures)
    elif control == "reversed":
        labels = loaded.spec.setting.labels
        claims = [controls.with_images_reversed(claim, labels) for claim in claims]
    departures = (*loaded.departures, f"evidence: {control}")
    return replace(loaded, claims=claims, departures=departures, control=control)
