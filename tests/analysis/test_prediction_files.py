"""Files of predictions: faulty, spelled in a way of their own, or beside altered labels."""

import json
import random
import shutil

import pytest
from in_process import RESULTS, as_json, claimtasks, refusal, samples, samples_file, write_lines
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import edit_json, write_csv

from lm_eval_claimtasks.analysis.reading.sources import Selection, read_runs


def test_altered_pairs_give_no_official_board(real, submission, tmp_path, offline):
    (file := tmp_path / RESULTS).parent.mkdir()
    file.write_bytes((real / "sample" / RESULTS).read_bytes())
    assert as_json("leaderboard", submission, "--data", tmp_path)[0]["official"]
    edit_json(file, lambda all: all["tasks"]["1"]["samples"][0].update(pair="another"))
    (board,) = as_json("leaderboard", submission, "--data", tmp_path)
    assert not board["official"] and "unverified input" in board["runs"][0]["notes"]


@pytest.mark.parametrize("name", ["twice.json", "twice.csv"])
def test_a_faulty_submission_gets_its_own_error(submission, labels_only, tmp_path, name):
    rows = json.loads(submission.read_text())[:3] * 2
    write_csv(tmp_path / "twice.csv", rows)
    (tmp_path / "twice.json").write_text(json.dumps(rows))
    assert "duplicate ids" in refusal("leaderboard", tmp_path / name)


@pytest.fixture
def own(tmp_path):
    rows = [
        {
            "id": n,
            "claim": f"Claim {n}",
            "label": n % 2,
            "table": f"a|{n}",
            "chart": "≥ 3",
            "chart_type": n % 2,
        }
        for n in range(4)
    ]
    write_csv(tmp_path / "claims.csv", rows)
    write_csv(tmp_path / "said.csv", [{"id": r["id"], "prediction": r["label"]} for r in rows])
    (tmp_path / "mine.yaml").write_text(
        "task: mine\nclass: !function lm_eval_claimtasks.harness.own_claims.OwnClaims\n"
        "dataset_kwargs: {file: claims.csv, labels: {0: refute, 1: support}}"
    )
    return "leaderboard", tmp_path / "said.csv", "--include_path", tmp_path


def test_predictions_may_be_spelled_as_the_labels_are(own):
    (board,) = as_json(*own)
    assert (board["task"], board["runs"][0]["value"]) == ("mine", 1)


def test_facets_with_like_names_and_slices_that_lack_a_label(own):
    slicing = "--by", "chart,chart_type", "--metric", "macro_f1"
    (board,) = as_json(*own, *slicing)
    assert {score["facet"] for score in board["runs"][0]["scores"]} == {None, "chart", "chart_type"}
    assert any(remark.endswith("where one is absent: 0, 1.") for remark in board["remarks"])
    assert r"$\geq$ 3" in claimtasks(*own, *slicing, "--format", "latex").out


def test_a_labels_map_applies_in_every_command(own):
    _, file, *include = own
    assert as_json("score", "mine", file, *include)["acc"] == 1
    assert "100.0%" in claimtasks("compare", file, file, *include).out.splitlines()[3]


def answers_of(run, task):
    return [{"id": s["doc"]["id"], "prediction": s["doc"]["label"]} for s in samples(run, task)]


@pytest.mark.slow
def test_a_pilots_file_is_partial_in_compare_and_wrong_on_a_leaderboard(runs, tmp_path):
    task = "--task", "climateviz_ct"
    rows = answers_of(runs / "strong", "climateviz_ct")[:6]
    write_csv(file := tmp_path / "pilot.csv", [r | {"reasoning": "It <b>rose</b>"} for r in rows])
    assert as_json("compare", runs / "strong", file, *task)["climateviz_ct"]["acc"]["claims"] == 6
    said = claimtasks("compare", file, runs / "strong", *task).out
    assert "partial: 6 of 24 claims" in said and "0 broken" in said and "as wrong" not in said
    (board,) = as_json("leaderboard", runs / "strong", file, *task)
    assert [run["value"] for run in board["runs"]] == [1, 6 / 24]
    claimtasks("report", file, runs / "strong", *task, "-o", page := tmp_path / "page.html")
    _, run = read_runs([runs / "strong", file], Selection(tasks=["climateviz_ct"]))
    assert run.by_id[rows[0]["id"]].replies[0].reasoning == "It <b>rose</b>"
    assert "<b>rose" not in page.read_text()


@pytest.fixture
def scored_halves(labels_only):
    """A system's rows for SciClaimEval test, and whether each claim is supported."""
    rng = random.Random(0)
    truth = [sample["label"] == "Supported" for sample in labels_only["samples"]]
    scores = [round(rng.betavariate(2 + supported, 3 - supported), 1) for supported in truth]
    rows = [
        {"claim_id": s["id"], "pred_label": "Supported" if p > 0.5 else "Refuted", "probability": p}
        for s, p in zip(labels_only["samples"], scores, strict=True)
    ]
    return rows, truth


def test_a_probability_column_gives_its_metrics_in_every_command(scored_halves, tmp_path):
    rows, truth = scored_halves
    scores = [row["probability"] for row in rows]
    (file := tmp_path / "system.json").write_text(json.dumps(rows))
    found = as_json("score", "sciclaimeval_test", file)
    assert found["auroc"] == pytest.approx(roc_auc_score(truth, scores))
    assert found["brier"] == pytest.approx(brier_score_loss(truth, scores))
    assert found["pair_rank_acc"] > found["pair_acc"] and not found["remarks"]
    for metric in ("auroc", "brier", "ece", "pair_rank_acc"):
        low, high = found["intervals"][metric]
        assert low < found[metric] < high and found[f"{metric}_stderr"] > 0
    percent = [row | {"probability": f"{100 * row['probability']:.0f}%"} for row in rows]
    write_csv(sheet := tmp_path / "sheet.csv", percent)
    gap = as_json("compare", file, sheet)["sciclaimeval_test"]["auroc"]
    assert (gap["difference"], gap["p"]) == (0, 1)
    (board,) = as_json("leaderboard", file, "--metric", "auroc", "--published", "none")
    assert board["runs"][0]["value"] == found["auroc"]


def test_faulty_probabilities_are_refused_or_named(scored_halves, tmp_path):
    rows, _ = scored_halves
    command = "score", "sciclaimeval_test", (file := tmp_path / "system.csv")
    write_csv(file, [rows[0] | {"probability": 85}, *rows[1:]])
    assert f"{rows[0]['claim_id']}: 85" in refusal(*command)
    write_csv(file, [rows[0] | {"probability": "NA"}, *rows[1:]])
    assert "1 claims have no probability" in claimtasks(*command).out
    write_csv(
        file, [r | {"probability": max(r["probability"], 1 - r["probability"])} for r in rows]
    )
    assert "not as the confidence" in claimtasks(*command).out
    write_csv(file, [row | {"probability": ""} for row in rows])
    assert "auroc" not in as_json(*command)


@pytest.mark.slow
def test_one_probability_on_three_labels_is_compared_like_with_like(runs, tmp_path):
    task, run = "climateviz_ct", shutil.copytree(runs / "strong", tmp_path / "run")
    given = {"support": 0.5, "refute": 0.3, "NEI": 0.2}
    write_lines(samples_file(run, task), [s | {"probabilities": given} for s in samples(run, task)])
    write_csv(file := tmp_path / "p.csv", [r | {"probability": 0.5} for r in answers_of(run, task)])
    assert as_json("score", task, run)["brier"] > 0.5
    printed = claimtasks("compare", run, file, "--task", task, "--json")
    assert json.loads(printed.out)[task]["brier"]["difference"] == 0
    assert "support against all other labels" in printed.err


@pytest.mark.slow
def test_a_pilots_file_is_on_the_whole_split_beside_that_pilot_too(runs, pilot, tmp_path):
    write_csv(file := tmp_path / "system.csv", answers_of(pilot, "climateviz_ct"))
    boards = as_json("leaderboard", pilot, runs / "strong", file, "--task", "climateviz_ct")
    rows = [(b["claims"], run["value"]) for b in boards for run in b["runs"] if run["submission"]]
    assert rows == [(24, 0.5)]


@pytest.mark.slow
def test_macro_f1_on_claims_that_lack_a_label_has_a_remark(runs, tmp_path):
    task = "--task", "climateviz_ct"
    rows = [r for r in answers_of(runs / "strong", "climateviz_ct") if r["prediction"] != "NEI"]
    write_csv(file := tmp_path / "system.csv", rows)
    remark = "None of these claims has the gold label NEI, so macro_f1 cannot reach 1."
    assert remark in claimtasks("compare", runs / "strong", file, *task).out
    assert remark not in claimtasks("compare", runs / "strong", file, *task, "--metric", "acc").out


def test_probabilities_get_a_remark_only_beside_their_metrics(own):
    file = own[1]
    rows = [{"id": n, "prediction": 1, "probability": p} for n, p in enumerate(["", 0.9, 0.8])]
    write_csv(file, rows)
    assert "no probability" not in claimtasks(*own).out
    assert "1 claims have no probability" in claimtasks(*own, "--metric", "brier").out


def test_recall_stands_for_each_labels_in_every_command(own):
    _, file, *include = own
    asked, names = ("--metric", "recall"), ["recall_support", "recall_refute"]
    assert list(as_json("score", "mine", file, *include, *asked)["intervals"]) == names
    assert list(as_json("compare", file, file, *include, *asked)["mine"]) == names


def test_a_labels_own_metrics_are_not_sliced_by_gold(own):
    (board,) = as_json(*own, "--metric", "precision,f1", "--by", "gold")
    assert {s["metric"] for s in board["runs"][0]["scores"] if s["facet"]} == {"acc"}
