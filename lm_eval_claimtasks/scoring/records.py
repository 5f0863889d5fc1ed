"""Scored records: the one path from a reply to what the metrics count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from lm_eval_claimtasks.claims import Claim, Setting
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.overlap import TripletScorer
from lm_eval_claimtasks.scoring.triplets import reply_triplets


@dataclass(frozen=True, slots=True)
class Record:
    claim: Claim
    prediction: str | None
    """One of the setting's labels, or None for no answer."""
    reply: str = ""
    overlap: Mapping[str, float] = field(default_factory=dict)
    """The explanation's triplet scores."""

    @classmethod
    def from_reply(cls, claim: Claim, reply: str, setting: Setting) -> "Record":
        return cls(claim, parse_label(reply, setting.answers), reply)

    @property
    def correct(self) -> bool:
        return self.prediction is not None and self.prediction == self.claim.label


def with_overlap(records: Sequence[Record], scorer: TripletScorer | None) -> Sequence[Record]:
    if scorer is None:
        return records
    scores = scorer.score(
        [reply_triplets(record.reply) for record in records],
        [record.claim.reference for record in records],
    )
    return [replace(record, overlap=score) for record, score in zip(records, scores, strict=True)]
