"""Scored records: the one path from a reply to what the metrics count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import multimode

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.reply import STOP, Reply
from lm_eval_claimtasks.scoring.labels import parse_label
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer
from lm_eval_claimtasks.scoring.triplets.parsing import reply_triplets

FOLLOW_UP = "follow_up"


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
    votes: Sequence[str | None] = ()
    """The label of each draw, or of each text that a user's filter left."""
    label_source: str | None = None
    """The name of the rule that read the prediction, or `FOLLOW_UP`. Older runs have none."""
    follow_up: Reply | None = None
    """The second turn of the draw that `reply` is from."""
    probabilities: Mapping[str, float] | None = None
    """By label, summing to 1: from logprobs, from the votes, or from a predictions file."""

    @classmethod
    def from_replies(
        cls, claim: Claim, replies: Sequence[Reply], answers: Answers, filtered: Sequence[str] = ()
    ) -> "Record":
        """The labels vote, and a tie is no answer. `filtered` is what a user's filter left."""
        voters = [_origin(text, turn, replies) for turn, text in enumerate(filtered)] or replies
        votes = [_label(reply, answers) for reply in voters]
        leaders = multimode(filter(None, votes))
        winner = leaders[0] if len(leaders) == 1 else None
        shown = voters[votes.index(winner) if winner else 0]
        return cls(claim, winner, shown.text, replies=replies, votes=votes)

    @property
    def source(self) -> Reply:
        """The draw that the prediction was read from."""
        return _origin(self.reply, 0, self.replies) if self.replies else Reply(self.reply)

    @property
    def cut_off_votes(self) -> int:
        """How many draws the token limit left without a label."""
        pairs = zip(self.replies, self.votes, strict=False)
        return sum(reply.cut_off and vote is None for reply, vote in pairs)

    @property
    def correct(self) -> bool:
        return self.prediction is not None and self.prediction == self.claim.label


def scored_among(records: Sequence[Record]) -> Sequence[Record]:
    """Those with a gold label, so that answering more rows for a submission moves no figure."""
    return [record for record in records if record.claim.label] or records


def _label(reply: Reply, answers: Answers) -> str | None:
    if reply.finish_reason == STOP and reply.reasoning and not reply.text.strip():
        # A server can misfile a whole answer as reasoning. Only the asked-for format shows that.
        places = reply.reasoning, reply.reasoning.rstrip().rpartition("\n")[2]
        return next(filter(None, (parse_label(each, answers, True) for each in places)), None)
    return parse_label(reply.text, answers, reply.cut_off)


def _origin(text: str, turn: int, replies: Sequence[Reply]) -> Reply:
    """The draw that a filter made this text from. Filters that change a text keep its place."""
    unchanged = (reply for reply in replies if reply.text == text)
    return next(unchanged, replace(replies[min(turn, len(replies) - 1)], text=text))


def with_overlap(records: Sequence[Record], scorer: TripletScorer | None) -> Sequence[Record]:
    if scorer is None:
        return records
    scores = scorer.score(
        [reply_triplets(record.reply, record.source.cut_off) for record in records],
        [record.claim.reference for record in records],
    )
    return [replace(record, overlap=score) for record, score in zip(records, scores, strict=True)]
