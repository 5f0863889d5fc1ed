"""BLEU, METEOR and ROUGE-L of a text against its best reference.

The libraries do the scoring. Nearly all of their time goes on stemming and WordNet look-ups of
words that they have seen before, so they are given a cached stemmer and WordNet.
"""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

from lm_eval_claimtasks.core.errors import ClaimTasksError

_cached = lru_cache(maxsize=2**16)


def require_wordnet() -> None:
    from nltk.corpus import wordnet

    try:
        wordnet.synsets("chart")
    except Exception as error:  # A damaged corpus raises anything from BadZipFile to StopIteration.
        cause = "is not installed" if isinstance(error, LookupError) else f"is damaged ({error!r})"
        raise ClaimTasksError(
            f"METEOR needs WordNet, which {cause}. Run `python -m nltk.downloader wordnet`, "
            "or set NLTK_DATA to a folder that holds corpora/wordnet."
        ) from None


def _best_bleu(text: str, references: Sequence[str]) -> float:
    from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu

    words, smoothing = text.split(), SmoothingFunction().method1
    return float(
        max(sentence_bleu([one.split()], words, smoothing_function=smoothing) for one in references)
    )


def _best_meteor(text: str, references: Sequence[str]) -> float:
    from nltk.translate.meteor_score import meteor_score

    split = [reference.split() for reference in references]
    return float(meteor_score(split, text.split(), stemmer=_stemmer(), wordnet=_wordnet()))


def _best_rouge_l(text: str, references: Sequence[str]) -> float:
    return float(max(_rouge().score(one, text)["rougeL"].fmeasure for one in references))


BEST_MATCH: dict[str, Callable[[str, Sequence[str]], float]] = {
    "bleu": _best_bleu,
    "meteor": _best_meteor,
    "rouge_l": _best_rouge_l,
}


@cache
def _stemmer() -> SimpleNamespace:
    from nltk.stem.porter import PorterStemmer

    return SimpleNamespace(stem=_cached(PorterStemmer().stem))


@cache
def _wordnet() -> SimpleNamespace:
    from nltk.corpus import wordnet

    return SimpleNamespace(synsets=_cached(wordnet.synsets))


@cache
def _rouge() -> Any:
    from rouge_score.rouge_scorer import RougeScorer
    from rouge_score.tokenize import tokenize

    tokenizer = SimpleNamespace(tokenize=_cached(lambda text: tokenize(text, _stemmer())))
    return RougeScorer(["rougeL"], tokenizer=tokenizer)
