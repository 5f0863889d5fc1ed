"""The analysis commands at full size, and `compare` against the same done with pandas and SciPy.

python bench/analysis_commands.py CLIMATEVIZ_FOLDER complete_run_results.json

The runs are of a loopback server on all real test claims. Where the results file has fewer than
the 117 published runs, copies of its runs with some answers changed make up the number.
"""

import json
import random
import statistics
import sys
import tempfile
from pathlib import Path

from workload import lm_eval_arguments, measure

from chat_server import ChatServer, completion  # isort: skip

TASK, PUBLISHED_RUNS, TIMES = "climateviz_claim_only", 117, 3
BY_HAND = """
import sys, numpy as np, pandas as pd
from scipy import stats
def counts(path):
    lines = pd.read_json(path, lines=True)
    docs = pd.DataFrame(list(lines.doc)).assign(said=lines.prediction, acc=lines.acc, one=1)
    for label in ("support", "refute", "NEI"):
        gold, said = docs.label == label, docs.said == label
        docs[f"hit {label}"], docs[f"seen {label}"] = 2 * (gold & said), 1 * gold + said
    return docs.groupby("cluster").sum(numeric_only=True).to_numpy(float)
a, b = map(counts, sys.argv[1:])
both, n = np.vstack([a, b]), len(a)
def gap(first, second, axis):
    x, y = (both[rows.astype(int)].sum(-2) for rows in (first, second))
    change = y[..., 0::2] / y[..., 1::2] - x[..., 0::2] / x[..., 1::2]
    return np.stack([change[..., 0], change[..., 1:].mean(-1)])
rows, how = (np.arange(n), np.arange(n) + n), dict(n_resamples=2000, batch=100)
print(stats.bootstrap(rows, gap, paired=True, method="percentile", **how).confidence_interval)
for metric in (0, 1):
    one = lambda first, second, axis: gap(first, second, axis)[metric]
    print(stats.permutation_test(rows, one, permutation_type="samples", **how).pvalue)
"""


def answer(seen):
    label = random.choice(["support", "refute", "NEI"])
    return completion(label, usage=(len(seen.text) // 4, random.randint(1, 400)))


def write_published(source: Path, data: Path, submission: Path) -> None:
    content = json.loads(source.read_text())
    task = content["tasks"]["1"]
    for n in range(len(task["runs"]), PUBLISHED_RUNS):
        run = random.choice(task["runs"])
        preds = "".join(random.choice("01") if random.random() < 0.1 else c for c in run["preds"])
        task["runs"].append(run | {"file": f"{n}.json", "team": f"team {n}", "preds": preds})
    (data / "sciclaimeval").mkdir()
    (data / "sciclaimeval" / source.name).write_text(json.dumps(content))
    labels = task["labels"][:2]
    rows = [{"claim_id": s["id"], "pred_label": random.choice(labels)} for s in task["samples"]]
    submission.write_text(json.dumps(rows))


def main(climateviz: str, results: str) -> None:
    random.seed(0)
    with tempfile.TemporaryDirectory() as scratch, ChatServer(answer) as server:
        data, a, b, submission = (Path(scratch, name) for name in ("data", "a", "b", "mine.json"))
        data.mkdir()
        (data / "climateviz").symlink_to(Path(climateviz).resolve())
        write_published(Path(results), data, submission)
        for run in (a, b):
            arguments = lm_eval_arguments(server, data, TASK, None, {"model": run.name})
            measure(*arguments, "--log_samples", "--output_path", run)
        samples = [next(run.rglob("samples_*")) for run in (a, b)]
        published = "leaderboard", submission, "--published", "all", "--data", data
        commands = {
            "score": ("score", TASK, samples[0], "--data", data),
            "compare": ("compare", a, b),
            "leaderboard": ("leaderboard", a, b),
            "leaderboard --by, two facets": ("leaderboard", a, b, "--by=chart", "--by=reasoning"),
            "cost": ("cost", a, "--input-price", 1, "--output-price", 4),
            "leaderboard, published runs": published,
            "the same --by edit, in LaTeX": (*published, "--by", "edit", "--format", "latex"),
        }
        timed = {name: ("claimtasks", *arguments) for name, arguments in commands.items()}
        timed["compare by pandas and SciPy"] = "python", "-c", BY_HAND, *samples
        for name, command in timed.items():
            seconds, megabytes = statistics.median_low(measure(*command) for _ in range(TIMES))
            print(f"{name:32} {seconds:5.2f} s {megabytes:4.0f} MB", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
