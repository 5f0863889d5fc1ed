import shutil
from pathlib import Path

import numpy as np
import pytest
from in_process import (
    FORMAT_1,
    as_json,
    claimtasks,
    refusal,
    results,
    samples,
    samples_file,
    write_lines,
)

from lm_eval_claimtasks.analysis.cost import Prices, cost
from lm_eval_claimtasks.analysis.reading.runs import Run, Sample
from lm_eval_claimtasks.core.claims import Claim
from lm_eval_claimtasks.core.reply import Reply, Usage
from lm_eval_claimtasks.scoring.records import Record
from lm_eval_claimtasks.tasks.catalog import find_task

TASK = "climateviz_ct"
PRICES = "--input-price", 2, "--output-price", 10
A_TOKEN_EACH = Prices(1e6, 1e6)


def price(usage):
    return (2 * usage["prompt_tokens"] + 10 * usage["completion_tokens"]) / 1e6


def recorded_price(run):
    return price(results(run)["configs"][TASK]["metadata"]["claimtasks"]["usage"])


def run_of(clusters, size):
    """From each cluster's claims, each a list of its draws' tokens."""
    records = [
        Record(
            Claim(f"{cluster}-{n}", "NEI", str(cluster)),
            None,
            replies=[Reply("", usage=tokens and Usage(0, tokens)) for tokens in draws],
        )
        for cluster, claims in enumerate(clusters)
        for n, draws in enumerate(claims)
    ]
    about = {"model": "m", "source": Path(), "official": False, "release": None}
    chosen = [Sample(record) for record in records]
    return Run(spec=find_task(TASK), samples=chosen, size=size, data_folder=Path(), **about)


@pytest.mark.slow
def test_a_pilot_foretells_the_whole_run_which_then_has_no_doubt(pilot, runs):
    found, real = as_json("cost", pilot, *PRICES)[TASK], recorded_price(runs / "strong")
    assert found["spent"] == pytest.approx(recorded_price(pilot))
    assert found["whole_split"] == pytest.approx(2 * found["spent"])
    assert found["spent"] <= found["low"] < real < found["high"]
    assert "12 of 24" in claimtasks("cost", pilot, *PRICES).out
    whole = as_json("cost", runs / "strong", *PRICES)[TASK]
    assert whole == pytest.approx(dict.fromkeys(["spent", "whole_split", "low", "high"], real))


@pytest.mark.slow
def test_replies_without_counts_are_not_free(pilot, tmp_path):
    lines = samples(run := shutil.copytree(pilot, tmp_path / "run"), TASK)
    write_lines(samples_file(run, TASK), [*lines[:9], *(s | {"usage": None} for s in lines[9:])])
    spent, found = sum(price(s["usage"]) for s in lines[:9]), as_json("cost", run, *PRICES)[TASK]
    assert (found["spent"], found["whole_split"]) == pytest.approx((spent, spent * 24 / 9))
    assert "3 of 12 replies have no token counts" in claimtasks("cost", run, *PRICES).out


def test_no_counts_give_no_price():
    assert set(as_json("cost", FORMAT_1, *PRICES)[TASK].values()) == {None}
    assert "no token counts" in claimtasks("cost", FORMAT_1, *PRICES).out
    assert "no token counts" in claimtasks("cost", FORMAT_1, *PRICES, "--json").err


@pytest.mark.parametrize("wrong", ["-1", "nan", "inf", "$2"])
def test_a_price_is_a_number(wrong):
    assert "--input-price" in refusal("cost", FORMAT_1, *PRICES, "--input-price", wrong)


@pytest.mark.slow
def test_cached_and_written_tokens_of_both_turns_have_their_own_prices(pilot, tmp_path):
    second = Reply("NEI", "stop", Usage(1100, 1, cached_tokens=900))
    first = Reply("Hm.", "stop", Usage(1000, 9, cache_write_tokens=900), follow_up=second)
    lines = samples(run := shutil.copytree(pilot, tmp_path / "run"), TASK)
    write_lines(samples_file(run, TASK), [line | {"draws": [first.as_json()]} for line in lines])

    def spent(*more):
        return as_json("cost", run, *PRICES, *more)[TASK]["spent"] * 1e6 / len(lines)

    plain = 300 * 2 + 10 * 10
    assert spent() == pytest.approx(plain + 900 * 2 + 900 * 2.5)
    assert spent("--cached-price", 0.2) == pytest.approx(plain + 900 * 0.2 + 900 * 2.5)
    assert spent("--cached-price", 0, "--cache-write-price", 3) == pytest.approx(plain + 900 * 3)
    shown = claimtasks("cost", run, *PRICES).out
    assert "Cached" in shown and "10,800 cached tokens" in shown


def test_every_draw_is_paid_for():
    found = cost(run_of([[[10, 20, 30]], [[5, None, 15]]], size=4), A_TOKEN_EACH)
    assert (found.spent, found.whole_split) == (80, 2 * (60 + 30))


def test_one_cluster_gives_no_interval():
    found = cost(run_of([[[10], [30]]], size=20), A_TOKEN_EACH)
    assert (found.whole_split, found.low, found.high) == (400, None, None)
    assert "one cluster" in found.remarks[0]


@pytest.mark.slow
def test_the_interval_covers_with_clustered_pilots_and_long_tails():
    """Pilots of 12 of 600 charts. Prompts differ by chart, and replies have a long tail."""
    rng = np.random.default_rng(0)
    charts = [
        [[int(image + rng.lognormal(5.5, 1))] for _ in range(rng.geometric(0.25))]
        for image in rng.lognormal(6.5, 0.5, 600)
    ]
    tokens = [draws[0] for claims in charts for draws in claims]
    pilots = ([charts[n] for n in rng.permutation(600)[:12]] for _ in range(500))
    costs = [cost(run_of(pilot, len(tokens)), A_TOKEN_EACH) for pilot in pilots]
    covered = np.mean([found.low <= sum(tokens) <= found.high for found in costs])
    print(f"covered {covered:.1%}")
    assert 0.92 <= covered <= 0.98
