"""The triplet metrics from the libraries: pair by pair, and one `bert_score.score` call."""

from statistics import fmean

from nltk.translate.bleu_score import SmoothingFunction, sentence_bleu
from nltk.translate.meteor_score import meteor_score
from rouge_score.rouge_scorer import RougeScorer

_ROUGE = RougeScorer(["rougeL"], use_stemmer=True)
_SMOOTHING = SmoothingFunction().method1
PAIR_SCORE = {
    "bleu": lambda ours, true: sentence_bleu(
        [true.split()], ours.split(), smoothing_function=_SMOOTHING
    ),
    "meteor": lambda ours, true: meteor_score([true.split()], ours.split()),
    "rouge_l": lambda ours, true: _ROUGE.score(ours, true)["rougeL"].fmeasure,
}


def _pair_tables(predicted, gold):
    """For each claim, a row of text pairs for each predicted triplet."""
    return [
        [[(" | ".join(one), " | ".join(other)) for other in true] for one in ours if true]
        for ours, true in zip(predicted, gold, strict=True)
    ]


def _mean_best(rows):
    return fmean(map(max, rows)) if rows else 0.0


def direct_word_scores(predicted, gold, metrics=tuple(PAIR_SCORE)):
    return [
        {
            name: _mean_best([[PAIR_SCORE[name](*pair) for pair in row] for row in table])
            for name in metrics
        }
        for table in _pair_tables(predicted, gold)
    ]


def direct_bertscores(predicted, gold, **options):
    import bert_score

    tables = _pair_tables(predicted, gold)
    pairs = [pair for table in tables for row in table for pair in row]
    values = iter(bert_score.score(*zip(*pairs, strict=True), **options)[2].tolist())
    tables = [[[next(values) for _ in row] for row in table] for table in tables]
    return [
        {
            "bertscore": _mean_best(table),
            "bertscore_pair_sum": sum(map(sum, table)),
            "bertscore_pair_count": sum(map(len, table)),
        }
        for table in tables
    ]


def largest_difference(ours, direct):
    """Over all claims and all of `direct`'s metrics; a pair sum counts by its mean."""
    return max(
        abs(one[name] - value)
        / (max(1, other["bertscore_pair_count"]) if name == "bertscore_pair_sum" else 1)
        for one, other in zip(ours, direct, strict=True)
        for name, value in other.items()
    )
