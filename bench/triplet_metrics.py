"""Time the triplet metrics against nltk, rouge-score and bert-score called directly.

    python bench/triplet_metrics.py DATA/climateviz/ClimateViz_test.csv --charts 25

The gold graphs are unpublished, so triplets are cut from real sentences. A chart's gold triplets
come from its `fact` sentences, in the given file and any others named. A claim's predictions come
from the claim and the caption; a few of them repeat a gold triplet.
"""

import argparse
import csv
import random
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

import torch

from lm_eval_claimtasks.engines.devices import best_device
from lm_eval_claimtasks.engines.token_vectors import load_encoder
from lm_eval_claimtasks.scoring.triplets.overlap import TripletScorer
from lm_eval_claimtasks.scoring.triplets.parsing import Triplet

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "helpers"))
from direct_scores import direct_bertscores, direct_word_scores, largest_difference

MODEL, LAYERS = "roberta-large", 17
TOLERANCE = 1e-5
VERB = re.compile(r"(is|are|was|were|has|have|had|rose|fell|shows?|\w{3,}ed)$")

Claims = list[list[Triplet]]


def sentence_triplets(sentence: str) -> list[Triplet]:
    """One triplet a clause, split at its first verb."""
    triplets = []
    for clause in re.split(r"[,;] (?:and |with |while |but )", sentence.lower().strip(" .")):
        words = clause.split()
        if len(words) >= 4:
            verbs = (at for at in range(1, len(words) - 2) if VERB.match(words[at]))
            at = next(verbs, len(words) // 2 - 1)
            triplets.append(
                (" ".join(words[:at]), " ".join(words[at : at + 2]), " ".join(words[at + 2 :]))
            )
    return triplets


def read_rows(path: Path) -> dict[str, list[dict[str, str]]]:
    charts = defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            charts[row["classification_id"]].append(row)
    return charts


def workload(paths: list[Path], count: int, seed: int) -> tuple[Claims, Claims]:
    splits = [read_rows(path) for path in paths]
    rng = random.Random(seed)
    predicted, gold = [], []
    for chart in rng.sample(sorted(splits[0]), min(count, len(splits[0]))):
        facts = dict.fromkeys(row["fact"] for split in splits for row in split[chart])
        true = [triplet for fact in facts for triplet in sentence_triplets(fact)]
        for row in splits[0][chart]:
            ours = []
            caption = " ".join(row["annotated_title"].lower().split()[:8]) or "the chart"
            for subject, relation, tail in sentence_triplets(row["generated fact"]):
                value = f"{rng.uniform(0, 400):.1f}"
                ours += [(subject, relation, f"about {tail}"), (subject, "has value", value)]
                ours.append((caption, relation, f"{value} in {rng.randint(1880, 2024)}"))
            if true and rng.random() < 0.2:
                ours.append(rng.choice(true))
            predicted.append(ours)
            gold.append(true)
    return predicted, gold


def measure(predicted: Claims, gold: Claims, model: str) -> tuple[dict[str, float], float]:
    """Seconds for each way, and the largest difference. Each way loads the model itself."""
    start = time.perf_counter()
    words = direct_word_scores(predicted, gold)
    embedded = direct_bertscores(predicted, gold, model_type=model, num_layers=LAYERS)
    seconds = {"libraries": time.perf_counter() - start}
    direct = [one | other for one, other in zip(words, embedded, strict=True)]
    load_encoder.cache_clear()
    start = time.perf_counter()
    ours = TripletScorer(bertscore_model=f"{model}:{LAYERS}").score(predicted, gold)
    seconds["claimtasks"] = time.perf_counter() - start
    return seconds, largest_difference(ours, direct)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("csv", type=Path, nargs="+", help="the split to score, then other splits")
    parser.add_argument("--charts", type=int, default=25, help="charts a round")
    parser.add_argument("--rounds", type=int, default=2, help="each draws other charts")
    parser.add_argument("--model", default=MODEL, help="a folder with the same shape of model")
    arguments = parser.parse_args()

    # Downloads, WordNet's index and the device's start-up are charged to neither side.
    TripletScorer(bertscore_model=f"{arguments.model}:{LAYERS}").score(
        *workload(arguments.csv, 1, 0)
    )
    print(f"On {best_device()}, {torch.get_num_threads()} threads")
    totals: dict[str, float] = defaultdict(float)
    worst = 0.0
    for seed in range(arguments.rounds):
        predicted, gold = workload(arguments.csv, arguments.charts, seed)
        pairs = sum(len(ours) * len(true) for ours, true in zip(predicted, gold, strict=True))
        ours, true = ({one for claim in side for one in claim} for side in (predicted, gold))
        print(
            f"{len(predicted):,} claims, {pairs:,} pairs, {sum(map(len, predicted)):,} predicted "
            f"triplets ({len(ours):,} distinct), {len(true):,} distinct gold triplets"
        )
        seconds, difference = measure(predicted, gold, arguments.model)
        worst = max(worst, difference)
        for way, took in seconds.items():
            totals[way] += took
    for way, took in totals.items():
        print(f"{way:18} {took:8.1f} s {totals['libraries'] / took:6.2f}x")
    print(f"largest difference {worst:.1e}")
    sys.exit(worst > TOLERANCE)


if __name__ == "__main__":
    main()
