"""Scored records: the one path from a reply to what the metrics count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import multimode

from lm_eval_claimtasks.answers import Answers
from lm_eval_claimtasks.claims import Claim
from lm_eval_claimtasks.replies import Reply
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.overlap import TripletScorer
from lm_eval_claimtasks.scoring.triplets import reply_triplets


@dataclass(frozen=True, slots=True)
class Record:
    claim: Claim
    prediction: str | None
    """One of the setting's labels, or None for no answer."""
    reply: str = ""
    """The text that the prediction was read from."""
    overlap: Mapping[str, float] = field(default_factory=dict)
    """The explanation's triplet scores."""
    replies: Sequence[Reply] = ()
    """Every draw, as it came back."""

    @classmethod
    def from_replies(
        cls, claim: Claim, replies: Sequence[Reply], answers: Answers, filtered: Sequence[str] = ()
    ) -> "Record":
        """The labels vote, and a tie is no answer. `filtered` is what a user's filter left."""
        cut_off = {reply.text: reply.cut_off for reply in replies}
        voters = [(text, cut_off.get(text, False)) for text in filtered] or [
            (reply.text, reply.cut_off) for reply in replies
        ]
        labels = [parse_label(text, answers, cut) for text, cut in voters]
        leaders = multimode(filter(None, labels))
        if len(leaders) != 1:
            return cls(claim, None, voters[0][0], replies=replies)
        return cls(claim, leaders[0], voters[labels.index(leaders[0])][0], replies=replies)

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
