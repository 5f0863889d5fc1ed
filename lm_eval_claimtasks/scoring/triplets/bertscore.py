"""BERTScore F1 (no idf, no rescaling) of every predicted text against every gold text.

Each distinct text is embedded once, and one matrix product compares it with all of a chart's gold
tokens. Claims go through in groups of bounded size, so memory does not grow with the run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_claimtasks.engines.token_vectors import Tokens, Vectors, load_encoder

TripletTexts = tuple[tuple[str, ...], tuple[str, ...]]
"""One claim's predicted texts and gold texts."""

# About 60,000 tokens, which are 250 MB of roberta-large's vectors.
_GROUP_CHARS = 240_000


class BertScore:
    def __init__(self, model: str) -> None:
        self._encoder = load_encoder(model)

    def pair_scores(
        self, claims: Sequence[TripletTexts]
    ) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Each claim's index and its predicted x gold matrix, in no fixed order."""
        by_gold = defaultdict(list)
        for index, (predicted, gold) in enumerate(claims):
            if predicted and gold:
                by_gold[gold].append(index)
            else:
                yield index, np.zeros((len(predicted), len(gold)))
        try:
            for group in _groups(claims, (index for same in by_gold.values() for index in same)):
                yield from zip(group, self._score([claims[index] for index in group]), strict=True)
        finally:
            self._encoder.release_gpu()

    def _score(self, claims: Sequence[TripletTexts]) -> Iterator[NDArray[np.float64]]:
        texts = dict.fromkeys(text for predicted, gold in claims for text in predicted + gold)
        tokens = {text: self._encoder.tokenize(text) for text in texts}
        distinct = list(dict.fromkeys(tokens.values()))
        vectors = dict(zip(distinct, self._encoder.embed(distinct), strict=True))

        def side(texts: Iterable[str]) -> _Side:
            return _Side([tokens[text] for text in texts], vectors, self._encoder.unscored_ids)

        for predicted, gold in claims:
            yield _f1(side(predicted), side(gold))


def _groups(claims: Sequence[TripletTexts], order: Iterable[int]) -> Iterator[list[int]]:
    group: list[int] = []
    seen: set[str] = set()
    chars = 0
    for index in order:
        predicted, gold = claims[index]
        # A chart's claims stay together if they can, so that its gold side is embedded once.
        same_chart = bool(group) and claims[group[-1]][1] == gold
        if chars > _GROUP_CHARS * (2 if same_chart else 1):
            yield group
            group, seen, chars = [], set(), 0
        group.append(index)
        chars += sum(map(len, {*predicted, *gold} - seen))
        seen.update(predicted, gold)
    if group:
        yield group


class _Side:
    """Several texts' tokens, end to end."""

    def __init__(
        self, texts: Sequence[Tokens], vectors: dict[Tokens, Vectors], unscored_ids: Sequence[int]
    ) -> None:
        self.vectors = torch.from_numpy(np.concatenate([vectors[text] for text in texts]))
        self.starts = np.cumsum([0, *map(len, texts[:-1])])
        # The start and end markers can be matched, but their own matches do not count.
        self.weights = np.array(
            [[float(id_ not in unscored_ids)] for text in texts for id_ in text]
        )

    def mean_best_match(self, similarity: Vectors, other: "_Side") -> NDArray[np.float64]:
        best = np.maximum.reduceat(similarity, other.starts, axis=1)
        totals = np.add.reduceat(best * self.weights, self.starts)
        return np.asarray(totals / np.maximum(np.add.reduceat(self.weights, self.starts), 1))


def _f1(predicted: _Side, gold: _Side) -> NDArray[np.float64]:
    similarity = (predicted.vectors @ gold.vectors.T).numpy()
    precision = predicted.mean_best_match(similarity, gold)
    recall = gold.mean_best_match(similarity.T, predicted).T
    total = precision + recall
    f1 = np.divide(2 * precision * recall, total, out=np.zeros_like(total), where=total != 0)
    # Rounding can put a text's match with itself just over 1.
    return np.clip(f1, 0, 1)
