"""Scored records: the one path from a reply to what the metrics count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, multimode

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.scoring.labels import read_turn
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
        voters = [_origin(text, n, replies) for n, text in enumerate(filtered)] or replies
        verdicts = [_verdict(reply, answers) for reply in voters]
        votes = [verdict.label for verdict in verdicts]
        leaders = multimode(vote for vote in votes if vote)
        winner = leaders[0] if len(leaders) == 1 else None
        shown = votes.index(winner) if winner else 0
        return cls(
            claim,
            prediction=winner,
            reply=voters[shown].text,
            replies=replies,
            votes=votes,
            label_source=verdicts[shown].source if winner else None,
            follow_up=voters[shown].follow_up,
            probabilities=_probabilities(replies, answers),
        )

    @property
    def source(self) -> Reply:
        """The draw that the prediction was read from."""
        return _origin(self.reply, 0, self.replies) if self.replies else Reply(self.reply)

    @property
    def cut_off_votes(self) -> int:
        """How many draws the token limit left without a label."""
        pairs = zip(self.replies, self.votes, strict=False)
        return sum(reply.turns[-1].cut_off and vote is None for reply, vote in pairs)

    @property
    def correct(self) -> bool:
        return self.prediction is not None and self.prediction == self.claim.label


def scored_among(records: Sequence[Record]) -> Sequence[Record]:
    """The records with a gold label, or all of them if none has one.

    Unlabelled rows that were answered for a submission therefore change no metric.
    """
    return [record for record in records if record.claim.label] or records


@dataclass(frozen=True)
class _Verdict:
    """What one draw says, in its reply or else in its follow-up."""

    label: str | None = None
    source: str | None = None
    probabilities: Mapping[str, float] | None = None


def _verdict(reply: Reply, answers: Answers) -> _Verdict:
    if (first := read_turn(reply, answers)).label:
        return _Verdict(first.label, first.rule, reply.probabilities)
    if reply.follow_up and (label := read_turn(reply.follow_up, answers, is_follow_up=True).label):
        return _Verdict(label, FOLLOW_UP, reply.follow_up.probabilities)
    return _Verdict()


def _probabilities(replies: Sequence[Reply], answers: Answers) -> dict[str, float] | None:
    """The mean of those from logprobs, or else the labels' shares of the draws' votes."""
    verdicts = [_verdict(reply, answers) for reply in replies]
    if given := [verdict.probabilities for verdict in verdicts if verdict.probabilities]:
        return {label: fmean(each[label] for each in given) for label in answers.labels}
    votes = [verdict.label for verdict in verdicts if verdict.label]
    if len(replies) > 1 and votes:
        return {label: votes.count(label) / len(votes) for label in answers.labels}
    return None


def _origin(text: str, position: int, replies: Sequence[Reply]) -> Reply:
    """The draw that a user's filter made this text from.

    That is a draw with the same text, or else the one at the same position, with the new text.
    """
    in_place = replies[min(position, len(replies) - 1)]
    unchanged = (reply for reply in (in_place, *replies) if reply.text == text)
    return next(unchanged, replace(in_place, text=text))


def with_overlap(records: Sequence[Record], scorer: TripletScorer | None) -> Sequence[Record]:
    if scorer is None:
        return records
    scores = scorer.score(
        [reply_triplets(record.reply, record.source.cut_off) for record in records],
        [record.claim.reference for record in records],
    )
    return [replace(record, overlap=score) for record, score in zip(records, scores, strict=True)]
