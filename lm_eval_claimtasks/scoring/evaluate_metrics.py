"""The pack's own metrics as local `evaluate.Metric` classes, for use without the harness."""

from collections.abc import Collection, Sequence
from typing import Any

import datasets
import evaluate

from lm_eval_claimtasks.core.claims import Claim, pair_id
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record, with_overlap
from lm_eval_claimtasks.scoring.triplets.overlap import TRIPLET_METRICS, TripletScorer
from lm_eval_claimtasks.scoring.triplets.parsing import reply_triplets


class _TextMetric(evaluate.Metric):
    COLUMNS: tuple[str, ...] = ("predictions", "references")

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **kwargs})

    def _info(self) -> Any:
        features = datasets.Features({name: datasets.Value("string") for name in self.COLUMNS})
        return evaluate.MetricInfo(description=self.__doc__, citation="", features=features)


class PairAccuracy(_TextMetric):
    """The share of complete pairs with both labels right; None if there is no complete pair."""

    COLUMNS = ("predictions", "references", "pair_ids")

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str], pair_ids: Sequence[str]
    ) -> dict[str, float | None]:
        rows = enumerate(zip(predictions, references, pair_ids, strict=True))
        records = [
            Record(Claim(str(n), gold, "", pair=pair_id(pair)), said)
            for n, (said, gold, pair) in rows
        ]
        tally = Tally(records, list(dict.fromkeys(references)), OwnMetrics())
        return {"pair_acc": tally.statistic("pair_acc").value}


class TripletOverlap(_TextMetric):
    """The triplet metrics. Each text is a JSON graph, or `(subject, relation, object)` lines."""

    def __init__(
        self,
        metrics: Collection[str] = TRIPLET_METRICS,
        bertscore_model: str = "roberta-large",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._scorer = TripletScorer(metrics, bertscore_model)

    def _compute(
        self, predictions: Sequence[str], references: Sequence[str]
    ) -> dict[str, float | None]:
        claims = [
            Claim(str(n), None, "", reference=reply_triplets(text))
            for n, text in enumerate(references)
        ]
        refuse(
            (f"index {claim.id}" for claim in claims if not claim.reference),
            "References with no triplet",
            "Give each as a JSON graph, or as (subject, relation, object) lines.",
        )
        records = [
            Record(claim, None, text) for claim, text in zip(claims, predictions, strict=True)
        ]
        tally = Tally(with_overlap(records, self._scorer), (), OwnMetrics())
        return {name: tally.statistic(name).value for name in self._scorer.metrics}
