"""`leaderboard --by` on a facet with many values, against the same done with pandas and SciPy.

python bench/leaderboard_slices.py

The claims are made up, four to a cluster, and the run is a predictions file.
"""

import json
import random
import tempfile
from pathlib import Path

import pandas as pd
from workload import measure

SIZES = {10_000: 200, 100_000: 2_000}
"""By the number of claims, how many values the facet has."""
BY_HAND = """
import sys, pandas as pd
from scipy import stats
rows = pd.read_csv(sys.argv[1]).merge(pd.read_csv(sys.argv[2]))
rows["right"] = rows.label == rows.prediction
def accuracy(right, claims, axis):
    return right.sum(axis) / claims.sum(axis)
for topic, part in rows.groupby("topic"):
    counts = part.groupby("cluster").right.agg(["sum", "size"]).to_numpy().T
    found = stats.bootstrap(counts, accuracy, paired=True, method="percentile", n_resamples=2000)
    print(topic, part.right.mean(), found.confidence_interval)
"""


def write_files(claims: Path, predictions: Path, count: int, values: int) -> None:
    labels = ["support", "refute"]
    rows = pd.DataFrame({"id": [f"c{n}" for n in range(count)]})
    rows.assign(
        claim="Claim " + rows.id,
        label=random.choices(labels, k=count),
        context="Some evidence.",
        cluster=[f"k{n // 4}" for n in range(count)],
        topic=[f"t{random.randrange(values)}" for _ in range(count)],
    ).to_csv(claims, index=False)
    rows.assign(prediction=random.choices(labels, k=count)).to_csv(predictions, index=False)


def main() -> None:
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        claims, predictions = Path(scratch, "claims.csv"), Path(scratch, "mine.csv")
        metadata = json.dumps({"claimtasks_claims": str(claims)})
        plain = (
            "claimtasks",
            "leaderboard",
            predictions,
            "--task=own_claims",
            "--metadata",
            metadata,
        )
        commands = {
            "leaderboard": plain,
            "leaderboard --by": (*plain, "--by=topic"),
            "pandas and SciPy": ("python", "-c", BY_HAND, claims, predictions),
        }
        for count, values in SIZES.items():
            write_files(claims, predictions, count, values)
            for name, command in commands.items():
                seconds, megabytes = measure(*command)
                size = f"{values:,} values on {count:,} claims"
                print(f"{size:32} {name:18} {seconds:6.2f} s {megabytes:5.0f} MB", flush=True)


if __name__ == "__main__":
    main()
