"""Cluster-bootstrap standard errors, against scikit-learn called for each resample.

python bench/standard_errors.py ClimateViz_test.csv
"""

import random
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import accuracy_score, f1_score

from lm_eval_claimtasks.benchmarks.climateviz.rows import read_rows
from lm_eval_claimtasks.core.settings import OwnMetrics
from lm_eval_claimtasks.scoring.metrics import Tally
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.scoring.statistics.resampling import RESAMPLES
from lm_eval_claimtasks.scoring.statistics.standard_errors import standard_errors

LABELS = ("support", "refute", "NEI")


def with_scikit_learn(records: list[Record]) -> np.ndarray:
    """With labels as integers, its fastest input."""
    gold = np.array([LABELS.index(record.claim.label) for record in records])
    said = np.array([LABELS.index(record.prediction) for record in records])
    _, cluster = np.unique([record.claim.cluster for record in records], return_inverse=True)
    members = [np.flatnonzero(cluster == each) for each in range(cluster.max() + 1)]
    rng, scores = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        rows = np.concatenate([members[i] for i in rng.integers(len(members), size=len(members))])
        pair = gold[rows], said[rows]
        scores.append((accuracy_score(*pair), f1_score(*pair, average="macro")))
    return np.std(scores, axis=0, ddof=1)


def main(test_csv: str) -> None:
    rng = random.Random(0)
    claims = [row.claim for row in read_rows(Path(test_csv))]
    records = [Record(c, c.label if rng.random() < 0.6 else rng.choice(LABELS)) for c in claims]
    start = time.perf_counter()
    ours = [*standard_errors(Tally(records, LABELS, OwnMetrics()), ["acc", "macro_f1"]).values()]
    middle = time.perf_counter()
    theirs = with_scikit_learn(records)
    end = time.perf_counter()
    print(f"pack {middle - start:.3f} s {np.round(ours, 5)}")
    print(f"scikit-learn {end - middle:.2f} s {theirs.round(5)}")
    print(f"{(end - middle) / (middle - start):.0f}x on {len(records):,} claims")


if __name__ == "__main__":
    main(*sys.argv[1:])
