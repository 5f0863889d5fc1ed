"""How close each claim's predicted triplets are to its gold triplets."""

from collections.abc import Collection, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.scoring.triplets.lexical import BEST_MATCH, require_wordnet
from lm_eval_claimtasks.scoring.triplets.parsing import Triplet, triplet_text

if TYPE_CHECKING:
    from lm_eval_claimtasks.scoring.triplets.bertscore import BertScore

TRIPLET_METRICS = (
    "bleu",
    "meteor",
    "rouge_l",
    "bertscore",
    "bertscore_all_pairs",
    "triplet_f1",
    "triplet_parse_rate",
)
_BERTSCORE_METRICS = ("bertscore", "bertscore_all_pairs")

Texts = tuple[str, ...]


class TripletScorer:
    """Each predicted triplet takes its best score over the gold ones; a claim takes their mean.

    `bertscore_model` is a hub name or a folder, as `NAME` or `NAME:LAYER`.
    """

    def __init__(
        self,
        metrics: Collection[str] = TRIPLET_METRICS,
        bertscore_model: str = "roberta-large",
    ) -> None:
        refuse(
            (name for name in metrics if name not in TRIPLET_METRICS),
            "Unknown triplet metrics",
            f"Choose from {', '.join(TRIPLET_METRICS)}.",
        )
        self.metrics = tuple(name for name in TRIPLET_METRICS if name in metrics)
        self._bertscore_model = bertscore_model
        self._bertscore: BertScore | None = None

    def prepare(self) -> None:
        """Load all that scoring needs, so that nothing can be missing later. Uses no GPU memory."""
        faults = []
        for names, load in (
            (("meteor",), require_wordnet),
            (_BERTSCORE_METRICS, self._load_bertscore),
        ):
            if chosen := ",".join(name for name in names if name in self.metrics):
                try:
                    load()
                except ClaimTasksError as error:
                    option = f'{{"claimtasks_skip_metrics": "{chosen}"}}'
                    faults.append(f"{error} Or go without: --metadata '{option}'")
        if faults:
            raise ClaimTasksError("\n".join(faults))

    def score(
        self, predicted: Sequence[Sequence[Triplet]], gold: Sequence[Sequence[Triplet]]
    ) -> list[dict[str, float]]:
        """Each claim's values. `bertscore_all_pairs` comes as a sum and a count, to be pooled."""
        self.prepare()
        claims = [(_texts(ours), _texts(true)) for ours, true in zip(predicted, gold, strict=True)]
        scores = [self._score_words(*claim) for claim in claims]
        if self._bertscore:
            for index, pairs in self._bertscore.pair_scores(claims):
                if "bertscore" in self.metrics:
                    scores[index]["bertscore"] = float(pairs.max(1).mean()) if pairs.size else 0.0
                if "bertscore_all_pairs" in self.metrics:
                    scores[index]["bertscore_pair_sum"] = float(pairs.sum())
                    scores[index]["bertscore_pair_count"] = float(pairs.size)
        return scores

    def _load_bertscore(self) -> None:
        try:
            from lm_eval_claimtasks.scoring.triplets.bertscore import BertScore
        except ImportError as error:
            raise ClaimTasksError(
                f"BERTScore needs torch and bert-score ({error}). "
                "Install them: pip install 'lm-eval-claimtasks[hf]'."
            ) from None
        self._bertscore = self._bertscore or BertScore(self._bertscore_model)

    def _score_words(self, predicted: Texts, gold: Texts) -> dict[str, float]:
        scores = {}
        for name in self.metrics:
            if name == "triplet_parse_rate":
                scores[name] = float(bool(predicted))
            elif name == "triplet_f1":
                scores[name] = _exact_f1(set(predicted), set(gold))
            elif name in BEST_MATCH and predicted and gold:
                best = {text: BEST_MATCH[name](text, gold) for text in set(predicted)}
                scores[name] = fmean(best[text] for text in predicted)
            elif name in BEST_MATCH:
                scores[name] = 0.0
        return scores


def _texts(triplets: Sequence[Triplet]) -> Texts:
    return tuple(map(triplet_text, triplets))


def _exact_f1(predicted: set[str], gold: set[str]) -> float:
    return 2 * len(predicted & gold) / (len(predicted) + len(gold)) if predicted else 0.0
