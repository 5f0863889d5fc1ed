import math
import random

import pytest
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score

from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.evaluate_metrics import PairAccuracy, TripletOverlap
from lm_eval_claimtasks.scoring.metrics import Tally, label_metrics
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.intervals import estimate
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors
from lm_eval_claimtasks.tasks.catalog import find_task

TWO, THREE = ("Supported", "Refuted"), ("support", "refute", "NEI")


@pytest.mark.parametrize("seed", range(10))
def test_values_equal_scikit_learn(seed):
    rng = random.Random(seed)
    labels = rng.choice([TWO, THREE])
    gold = rng.choices(labels[: rng.randint(1, 3)], k=rng.randint(1, 60))
    said = rng.choices([*labels, "stray"], k=len(gold))
    records = [
        Record(Claim(str(n), g, str(n % 7)), None if s == "stray" else s)
        for n, (g, s) in enumerate(zip(gold, said, strict=True))
    ]
    own = OwnMetrics(f1={"f1_supported": labels[0]})
    found = estimate(Tally(records, labels, own), ["acc", "macro_f1", "f1_supported", "parse_rate"])
    f1 = {"average": "macro", "zero_division": 0}
    assert {name: each.value for name, each in found.items()} == pytest.approx(
        {
            "acc": accuracy_score(gold, said),
            "macro_f1": f1_score(gold, said, labels=labels, **f1),
            "f1_supported": f1_score(gold, said, labels=labels[:1], **f1),
            "parse_rate": 1 - said.count("stray") / len(said),
        }
    )
    tally = Tally(records, labels, own)
    for label in labels:
        for kind, function in {
            "precision": precision_score,
            "recall": recall_score,
            "f1": f1_score,
        }.items():
            expected = function(gold, said, labels=[label], average="macro", zero_division=math.nan)
            value = tally.statistic(f"{kind}_{label.lower()}").value
            assert value == (None if math.isnan(expected) else pytest.approx(expected))


def test_labels_of_any_spelling_get_metrics_of_their_own():
    assert label_metrics(("a", "Not enough info"))["f1_not_enough_info"][1] == "Not enough info"
    assert len(label_metrics(("A+", "A-", "支持"))) == 9


def test_only_complete_pairs_count_and_empty_slices_are_undefined():
    def record(name, pair, right, kind):
        return Record(
            Claim(name, TWO[0], name[0], pair=pair, facets={"evidence": [kind], "context": ["no"]}),
            TWO[not right],
        )

    records = [
        *(record(f"a{n}", "both", True, "table") for n in (1, 2)),
        *(record(f"b{n}", "one", n == 1, "figure") for n in (1, 2)),
        record("c", "half", True, "table"),
        *(record(f"d{n}", None, True, "table") for n in (1, 2)),
    ]
    spec = find_task("sciclaimeval_val")
    found = estimate(spec.tally(records), spec.metrics)
    endings = ("", "_table", "_figure", "_no_context", "_use_context")
    assert [found[f"pair_acc{ending}"].value for ending in endings] == [0.5, 1, 0, 0.5, None]
    assert found["macro_f1_use_context"].value is None
    assert standard_errors(spec.tally(records), ["pair_acc_table"]) == {"pair_acc_table": None}


def test_the_standard_error_is_over_clusters_and_ignores_order():
    records = [
        Record(Claim(f"{chart}-{n}", THREE[0], str(chart)), THREE[chart % 2])
        for chart in range(100)
        for n in range(16)
    ]
    found = standard_errors(Tally(records, THREE, OwnMetrics()), ["acc"])
    assert found["acc"] == pytest.approx(0.5 / 100**0.5, rel=0.05)  # Not 0.5 / 40.
    assert standard_errors(Tally(records[::-1], THREE, OwnMetrics()), ["acc"]) == found


def test_the_evaluate_classes_work_offline(offline):
    pairs = PairAccuracy().compute(
        predictions=[TWO[0], TWO[1], TWO[0], "", TWO[0]],
        references=[*TWO, *TWO, TWO[0]],
        pair_ids=["1", "1", "2", "2", "no pair"],
    )
    assert pairs == {"pair_acc": 0.5}
    graph = '{"facts": [{"subject": "Rain", "relation": "peaked in", "value": 2010}]}'
    overlap = TripletOverlap(["triplet_f1", "rouge_l", "triplet_parse_rate"])
    scores = overlap.compute(predictions=["(rain, peaked in, 2010)", "NEI"], references=[graph] * 2)
    assert scores == {"rouge_l": 0.5, "triplet_f1": 0.5, "triplet_parse_rate": 0.5}
    with pytest.raises(Exception, match="References with no triplet"):
        overlap.compute(predictions=[graph], references=["nothing"])
