"""From a task and the user's options to checked claims, in the order that they are evaluated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.options import Options, flag
from lm_eval_claimtasks.core.readers import Evidence, Reader
from lm_eval_claimtasks.files.images import Picture, check_pictures
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.tasks.sampling import in_sample_order
from lm_eval_claimtasks.tasks.spec import TaskSpec


class CannotRun(ClaimTasksError):
    """A task lacks files, as opposed to having damaged ones."""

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
    spec: TaskSpec
    """With the labels and metrics that this data has."""
    split: Split
    claims: Sequence[Claim]
    pictures: Mapping[Path, Picture]
    notes: tuple[str, ...]
    folder: Path
    departures: tuple[str, ...]
    evidence_verified: bool

    def doc(self, claim: Claim) -> dict[str, Any]:
        """The claim as the harness holds, hashes and logs it. Prompt hooks get this."""
        offered = {"labels": list(self.spec.setting.labels)} if self.split.setting else {}
        return {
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
            **offered,
        }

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
    reader = spec.reader(options)
    try:
        split = reader.split()
    except UnavailableError as error:
        raise CannotRun(spec, Evidence((), [str(error)])) from None
    evidence = reader.evidence(split.claims)
    if not split.claims:
        raise ClaimTasksError(
            f"{spec.name}: the data in {reader.folder} has no rows for this task."
        )
    if evidence.lacks and not (options.skip_missing and evidence.claims):
        raise CannotRun(spec, evidence)
    claims = in_sample_order(evidence.claims)
    return checked(spec.fitted_to(split), reader, split, claims, options, evidence)


def checked(
    spec: TaskSpec,
    reader: Reader,
    split: Split,
    claims: Sequence[Claim],
    options: Options,
    evidence: Evidence,
) -> Loaded:
    paths = (path for claim in claims for path in claim.images)
    pictures = check_pictures(paths, options.max_image_side)
    return Loaded(
        spec,
        split,
        claims,
        pictures,
        evidence.notes,
        reader.folder,
        tuple(each for each in evidence.departures if each not in split.notes),
        evidence.verified,
    )
