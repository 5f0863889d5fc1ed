"""`claimtasks audit`: what a classifier scores that never sees the evidence."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_claimtasks.benchmarks.catalog import find_task
from lm_eval_claimtasks.benchmarks.claimsynth.generate import (
    DEFAULT_CHARTS,
    DEFAULT_SEED,
    climate_rows,
)
from lm_eval_claimtasks.benchmarks.climateviz.rows import to_rows
from lm_eval_claimtasks.claims import Claim
from lm_eval_claimtasks.errors import ClaimTasksError
from lm_eval_claimtasks.options import Options
from lm_eval_claimtasks.scoring.bootstrap import estimate
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record

_TOKENS = r"[A-Za-z]+|\d+|\.\d+"
_CUES_A_LABEL = 8
_NO_WEIGHT = 1e-3


class BlindClassifier:
    """TF-IDF of a claim's words and word pairs, and logistic regression."""

    def __init__(self, training: Sequence[Claim]) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits

        self._words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=_TOKENS)
        self._model = LogisticRegression(C=5, max_iter=2000)
        try:
            features = self._words.fit_transform([claim.text for claim in training])
            with threadpool_limits(1):  # On vectors this short, threads only wait for each other.
                self._model.fit(features, [claim.label for claim in training])
        except ValueError as error:
            raise ClaimTasksError(
                f"Too little data to train the blind classifier: {error}"
            ) from None

    def predict(self, claims: Sequence[Claim]) -> list[Record]:
        labels = self._model.predict(self._words.transform([claim.text for claim in claims]))
        return [Record(claim, str(label)) for claim, label in zip(claims, labels, strict=True)]

    def cues(self) -> dict[str, list[str]]:
        words, weights = self._words.get_feature_names_out(), self._model.coef_
        rows: Any = weights if len(weights) > 1 else [-weights[0], weights[0]]
        return {
            str(label): [words[i] for i in (-row).argsort()[:_CUES_A_LABEL] if row[i] > _NO_WEIGHT]
            for label, row in zip(self._model.classes_, rows, strict=True)
        }


@dataclass(frozen=True)
class Audit:
    data: str
    trained_on: int
    tested_on: int
    blind_acc: float | None
    blind_acc_stderr: float | None
    blind_macro_f1: float | None
    majority_acc: float
    cues: dict[str, list[str]]


def audit_climateviz(options: Options) -> Audit:
    spec = find_task("climateviz_claim_only")
    dev, test = (spec.reader(options, split).split() for split in ("dev", "test"))
    notes = dict.fromkeys([*dev.notes, *test.describe(len(test.claims))])
    return _audit("; ".join(["dev to test", *notes]), dev.claims, test.claims)


def audit_claimsynth(options: Options) -> Audit:
    seed = DEFAULT_SEED if options.seed is None else options.seed
    training, testing = (_generated(options.charts or DEFAULT_CHARTS, s) for s in (seed + 1, seed))
    return _audit(f"seed {seed + 1} to seed {seed}", training, testing)


def _generated(charts: int, seed: int) -> list[Claim]:
    rows = climate_rows("test", charts, seed)
    cells = ({key.replace(" ", "_"): value for key, value in row.items()} for row in rows)
    return [row.claim for row in to_rows(enumerate(cells), "claimsynth")]


def _audit(data: str, training: Sequence[Claim], testing: Sequence[Claim]) -> Audit:
    classifier = BlindClassifier(training)
    labels = find_task("climateviz_claim_only").setting.labels
    found = estimate(Tally(classifier.predict(testing), labels), ["acc", "macro_f1"])
    ((commonest, _),) = Counter(claim.label for claim in training).most_common(1)
    majority = sum(claim.label == commonest for claim in testing) / len(testing)
    scores = found["acc"].value, found["acc"].stderr, found["macro_f1"].value
    return Audit(data, len(training), len(testing), *scores, majority, classifier.cues())
