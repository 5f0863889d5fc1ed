"""Few-shot examples: one set for all claims, so that a backend can reuse it as a prefix."""

from collections import Counter
from itertools import cycle, islice

from lm_eval_claimtasks.core.claims import Claim, Split
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.tasks.loading import Loaded, find_evidence, with_images_checked
from lm_eval_claimtasks.tasks.spec import TaskSpec


def choose_shots(
    spec: TaskSpec, options: Options, evaluated: Split, count: int, seed: int
) -> Loaded:
    """The labels take turns, and each shot comes from the cluster that has been used least."""
    source = spec.benchmark.shot_splits.get(spec.split)
    if source is None:
        raise ClaimTasksError(
            f"{spec.name} has no few-shot examples: its protocol is zero-shot. "
            "Run it without --num_fewshot."
        )
    reader = spec.reader(options, source)
    split = reader.split()
    excluded = {claim.cluster for claim in evaluated.claims}
    unseen = [claim for claim in split.claims if claim.cluster not in excluded]
    evidence = find_evidence(reader, unseen, options)
    pool = sorted(evidence.claims, key=lambda claim: fingerprint([seed, claim.id]))
    labels = sorted(spec.setting.labels, key=lambda label: fingerprint([seed, label]))
    shots: list[Claim] = []
    for label in islice(cycle(labels), count):
        candidates = [claim for claim in pool if claim.label == label and claim not in shots]
        if not candidates:
            have = Counter(claim.label for claim in pool)
            counts = ", ".join(f"{have[name]} {name}" for name in labels)
            raise ClaimTasksError(
                f"{spec.name} cannot have {count} shots with balanced labels. The {source} split "
                f"has {counts} claims with all their files on charts that are not being evaluated. "
                f"{' '.join(evidence.lacks)}".strip()
            )
        uses = Counter(shot.cluster for shot in shots)
        shots.append(min(candidates, key=lambda claim: uses[claim.cluster]))
    return with_images_checked(spec, reader, split, shots, options, evidence)
