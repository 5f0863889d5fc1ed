"""Each label's probability, read at the tokens where a reply writes its label."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence

from lm_eval_claimtasks.core.answers import Answers
from lm_eval_claimtasks.core.reply import Token
from lm_eval_claimtasks.scoring.labels import Reading
from lm_eval_claimtasks.scoring.spellings import label_names, label_shorthands, plain

# Each is also the first letters of a label's name, but a model that writes one means the word.
_COMMON_WORDS = {"a", "i", "in", "no", "the"}


def label_probabilities(
    tokens: Sequence[Token], reading: Reading, answers: Answers
) -> dict[str, float] | None:
    """Summed over each label's spellings, and normalised. None if the tokens hold no label.

    Labels may begin alike, as `figure_1` and `figure_2` do. The written tokens are then followed
    until they tell the labels apart.
    """
    spellings = label_shorthands(answers) | label_names(answers)
    totals = dict.fromkeys(answers.labels, 0.0)
    written, reach = "", 1.0
    for token in _from_the_label(tokens, reading):
        still_open = _labels_begun(written + token.text, spellings)
        undecided = 0.0
        for text, logprob in _alternatives(token):
            labels = _labels_begun(written + text, spellings)
            if len(labels) > 1 and labels == still_open:
                undecided += math.exp(logprob)
                continue
            for label in labels:
                totals[label] += reach * math.exp(logprob) / len(labels)
        if len(still_open) <= 1:
            break
        written, reach = written + token.text, reach * undecided
    if not (total := sum(totals.values())):
        return None
    return {label: share / total for label, share in totals.items()}


def _from_the_label(tokens: Sequence[Token], reading: Reading) -> Iterator[Token]:
    """The tokens from the one where the label starts.

    The label is searched for from the end, because thinking before it may use the same word.
    """
    texts = [token.text for token in tokens]
    starts = [each.start() for each in re.finditer(re.escape(reading.written), "".join(texts))]
    later = reading.following.count(reading.written)
    if not reading.label or len(starts) <= later:
        return
    end = 0
    for index, text in enumerate(texts):
        end += len(text)
        if end > starts[-1 - later]:
            yield tokens[index]


def _alternatives(token: Token) -> Sequence[tuple[str, float]]:
    """The likeliest tokens at this position, and the written one if it was not among them."""
    if any(text == token.text for text, _ in token.top_logprobs):
        return token.top_logprobs
    return [*token.top_logprobs, (token.text, token.logprob)]


def _labels_begun(text: str, spellings: Mapping[str, str]) -> set[str]:
    """The labels that a reply could be writing, if its answer began with this text."""
    begun = plain(text.lstrip(" \t\n*_`\"'>:")).replace("\\", "").replace("_", " ")
    if not begun or (begun in _COMMON_WORDS and begun not in spellings):
        return set()
    return {
        label
        for name, label in spellings.items()
        if name.startswith(begun.rstrip("-"))
        or (begun.startswith(name) and not begun[len(name)].isalnum())
    }
