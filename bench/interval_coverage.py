"""How often the 95% intervals cover the truth, on a benchmark's real labels and cluster sizes.

python bench/interval_coverage.py DATA_FOLDER TRIALS TASK...
"""

import sys
from itertools import product
from pathlib import Path

from lm_eval_claimtasks.core.options import Options
from lm_eval_claimtasks.tasks.catalog import find_task

sys.path.append(str(Path(__file__).parents[1] / "tests/helpers"))
from simulated_runs import Simulation

ACCURACIES = (0.3, 0.6, 0.9)
CORRELATIONS = (0, 0.1, 0.3)


def main(data: str, trials: str, *tasks: str) -> None:
    for task in tasks:
        spec = find_task(task)
        split = spec.reader(Options(data=Path(data))).gold(submitted=True)
        claims = [claim for claim in split.claims if claim.label]
        metrics = [metric for metric in ("acc", "macro_f1", "pair_acc") if metric in spec.metrics]
        for seed, (accuracy, correlation) in enumerate(product(ACCURACIES, CORRELATIONS)):
            simulation = Simulation(claims, spec.setting.labels, correlation, seed)
            anew = 0.2 if seed % 2 else 1.0  # Two close checkpoints, or two unrelated models.
            found = simulation.coverage(accuracy, metrics, int(trials), anew)
            shares = ", ".join(f"{' '.join(key)} {share:.1%}" for key, share in found.items())
            print(f"{task} acc {accuracy} icc {correlation} anew {anew}: {shares}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
