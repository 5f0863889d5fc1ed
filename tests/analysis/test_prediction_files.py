"""Files of predictions: faulty, spelled in a way of their own, or beside altered labels."""

import json

import pytest
from in_process import RESULTS, as_json, claimtasks, refusal
from support import edit_json, write_csv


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
        {"id": n, "claim": f"Claim {n}", "label": n % 2, "chart": "≥ 3", "chart_type": n % 2}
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
