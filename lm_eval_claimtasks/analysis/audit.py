"""`claimtasks audit`: what a classifier scores that never sees the evidence."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lm_eval_claimtasks.core.benchmarks import BlindSplit, Figure
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.files.web import UnavailableError
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors
from lm_eval_claimtasks.tasks import catalog
from lm_eval_claimtasks.tasks.spec import TaskSpec

_FOLDS = 5
_TOKENS = r"[A-Za-z]+|\d+|\.\d+"
_CUES_PER_LABEL = 8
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
            with threadpool_limits(1):  # Threads slow a problem this small down.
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
            str(label): [
                words[i] for i in (-row).argsort()[:_CUES_PER_LABEL] if row[i] > _NO_WEIGHT
            ]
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


@dataclass(frozen=True)
class Blind:
    """What can be scored on a run's claims without their evidence."""

    figures: Sequence[Figure]
    records: Sequence[Record] = ()
    """The blind classifier's answers, where one was trained."""


def audits(
    options: Options, names: Sequence[str] = (), include_path: Path | None = None
) -> dict[str, Audit]:
    """With no names, every benchmark whose claims can be had, and the user's own tasks."""
    named = {spec.name: spec for spec in catalog.named(names, include_path)}
    found = {}
    for row, spec in (named or catalog.audited_tasks(include_path)).items():
        try:
            found[row] = _audit(spec.fitted(options), options)
        except UnavailableError as error:
            if named:
                raise
            if not spec.benchmark.configured:  # Most users have no claims of their own.
                log.warning("%s is left out: %s", row, error)
    return found


def blind(spec: TaskSpec, options: Options, claims: Sequence[Claim]) -> Blind:
    """For a finished run. Raises ClaimTasksError if the training claims cannot be had."""
    copies = Counter((claim.pair, claim.text) for claim in claims if claim.pair)
    with_a_twin = sum(count for count in copies.values() if count == 2)
    if with_a_twin > len(claims) / 2:
        return Blind([Figure("Blind: a pair's halves have the same text", "pair_acc", 0.0)])
    if source := spec.benchmark.blind_splits.get(spec.split):
        reader = spec.reader(options)
        if not {c.id for c in claims} <= {c.id for c in reader.split().claims}:
            raise ClaimTasksError(f"{reader.folder} does not hold this run's claims.")
        training = spec.reader(options, source).split().claims
        title = f"Blind classifier, trained on {len(training):,} {source} claims"
    else:
        training, title = None, f"Blind classifier, in {len(_folds(claims))} folds of these claims"
    rounds = _training_and_testing(BlindSplit(title, claims, training))
    records = [r for train, test in rounds for r in _predicted(train, test)]
    tally = spec.tally(records)
    figures = [Figure(title, m, tally.statistic(m).value or 0.0) for m in ("acc", "macro_f1")]
    return Blind(figures, records)


def _blind_split(spec: TaskSpec, options: Options) -> BlindSplit:
    if spec.benchmark.audit_claims and spec.name in spec.benchmark.audited.values():
        return spec.benchmark.audit_claims(options)
    split = spec.reader(options).split()
    testing = [claim for claim in split.claims if claim.label]
    notes = split.describe(len(testing))
    if not (source := spec.benchmark.blind_splits.get(spec.split)):
        return BlindSplit(
            "; ".join([f"{len(_folds(testing))} folds by cluster", *notes]), testing, None
        )
    other = spec.reader(options, source).split()
    parts = dict.fromkeys([f"{source} to {spec.split}", *other.notes, *notes])
    return BlindSplit("; ".join(parts), testing, other.claims)


def _folds(claims: Sequence[Claim]) -> list[set[str]]:
    clusters = sorted({claim.cluster for claim in claims}, key=fingerprint)
    if len(clusters) < 2:
        raise ClaimTasksError("Too little data to train the blind classifier: one cluster.")
    return [set(clusters[fold::_FOLDS]) for fold in range(min(_FOLDS, len(clusters)))]


def _predicted(training: Sequence[Claim], testing: Sequence[Claim]) -> list[Record]:
    if len({claim.label for claim in training}) == 1:
        return [Record(claim, training[0].label) for claim in testing]
    return BlindClassifier(training).predict(testing)


def _training_and_testing(split: BlindSplit) -> Iterator[tuple[Sequence[Claim], Sequence[Claim]]]:
    """Once for a separate training split, or once for each fold. Each claim is tested once."""
    if split.training is not None:
        yield split.training, split.testing
        return
    for held in _folds(split.testing):
        yield (
            [claim for claim in split.testing if claim.cluster not in held],
            [claim for claim in split.testing if claim.cluster in held],
        )


def _audit(spec: TaskSpec, options: Options) -> Audit:
    split = _blind_split(spec, options)
    classifier = BlindClassifier(split.training or split.testing)
    records: list[Record] = []
    sizes, majority = [], 0
    for training, testing in _training_and_testing(split):
        records += classifier.predict(testing) if split.training else _predicted(training, testing)
        ((commonest, _),) = Counter(claim.label for claim in training).most_common(1)
        majority += sum(claim.label == commonest for claim in testing)
        sizes.append(len(training))
    tally = spec.tally(records)
    return Audit(
        data=split.description,
        trained_on=sum(sizes) // len(sizes),
        tested_on=len(records),
        blind_acc=tally.statistic("acc").value,
        blind_acc_stderr=standard_errors(tally, ["acc"])["acc"],
        blind_macro_f1=tally.statistic("macro_f1").value,
        majority_acc=majority / len(records),
        cues=classifier.cues(),
    )
