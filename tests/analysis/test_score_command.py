"""`score` and `submit`."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from in_process import RESULTS, TASKS, as_json, claimtasks, refusal, results, samples_file
from sklearn.metrics import f1_score
from support import FAST_TRIPLETS, metadata, read_csv, write_csv

from lm_eval_claimtasks.analysis.reading.predictions import Predictions
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.tasks.catalog import find_task


def score(task, file, folder):
    return as_json("score", task, file, "--metadata", json.dumps(metadata(folder, FAST_TRIPLETS)))


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_score_repeats_the_live_run_without_images(runs, data, task):
    for image in data.rglob("*.png"):
        image.unlink()
    live = results(runs / "weak")["results"][task]
    again = score(task, samples_file(runs / "weak", task), data)
    metrics = [key for key in live if key.endswith(",none")]
    assert 0 < again["acc"] < 1 and len(metrics) >= 6
    for key in metrics:
        assert again[key.removesuffix(",none")] == (None if live[key] == "N/A" else live[key])
    assert again["clusters"]["acc"] > 1 and any(key.startswith("recall_") for key in again)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["sciclaimeval_test", "sciclaimeval_test_evidence"])
def test_a_submission_scores_as_its_run_did_and_fills_nothing_in(runs, generated, tmp_path, task):
    said = claimtasks(
        "submit", runs / "weak", "--task", task, "-o", file := tmp_path / "s.json"
    ).out
    rows, live = json.loads(file.read_text()), results(runs / "weak")["results"][task]
    blank = sum(row["pred_label"] == "" for row in rows)
    assert f"{blank} unanswered" in said
    assert blank == round(len(rows) * (1 - live["parse_rate,none"]))
    assert set(rows[0]) == {"sample_id" if "evidence" in task else "claim_id", "pred_label"}
    assert score(task, file, generated)["acc"] == live["acc,none"]
    gaps = as_json("compare", file, runs / "weak")
    assert list(gaps) == [task] and gaps[task]["acc"]["difference"] == 0


def test_submitted_labels_stand_as_they_are_and_missing_ids_are_wrong(generated, tmp_path):
    gold = json.loads((generated / RESULTS).read_text())["tasks"]["1"]["samples"]
    rows = [{"claim_id": sample["id"], "pred_label": sample["label"]} for sample in gold]
    rows[1]["pred_label"] = rows[1]["pred_label"].lower()
    (file := tmp_path / "s.json").write_text(json.dumps(rows[1:]))
    found = score("sciclaimeval_test", file, generated)
    assert (found["acc"], found["missing_ids"]) == ((len(gold) - 2) / len(gold), [gold[0]["id"]])
    faulty = {"duplicate ids": rows * 2, "row 1": [{"id": 1}], "row 2": [rows[0], 5], "no id": []}
    for message, content in faulty.items():
        file.write_text(json.dumps(content))
        assert message in refusal("score", "sciclaimeval_test", file, "--data", generated)


@pytest.mark.slow
def test_the_authors_prediction_csv(generated, runs, tmp_path):
    rows = read_csv(generated / "climateviz/ClimateViz_test.csv")
    for row in rows:
        graph = generated / f"climateviz/graphs/{row['classification_id']}.json"
        row.update(predicted_label=row["label"].upper(), explanation=graph.read_text())
        row["probability"] = float(row["label"] == "support")
    rows[1].update(predicted_label="unknown", explanation="")
    write_csv(file := tmp_path / "p.csv", rows[:0:-1])
    found = score("climateviz_ct_explain", file, generated)
    assert found["acc"] == found["triplet_f1"] == (len(rows) - 2) / len(rows)
    assert len(found["missing_ids"]) == 1 and found["brier"] == 1 / len(rows)
    (alone,) = as_json("leaderboard", file, "--data", generated)
    assert (alone["task"], alone["runs"][0]["value"]) == ("climateviz_ctt", found["acc"])
    gaps = as_json("compare", runs / "strong", file)
    assert gaps["climateviz_ct"]["acc"]["difference"] == pytest.approx(-1 / (len(rows) - 1))


STARTS = [
    *("", "[", '[{"claim_id":', '{"id":1,"prediction":', '{"filtered_resps":', "id;prediction\n"),
    "classification_id,annotated_title,generated fact,label,predicted_label\n",
]


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(STARTS), st.text('[]{}",:;\n\r\0 1aNEI\\', max_size=40))
def test_any_prediction_file_is_read_or_refused_by_name(tmp_path, start, rest):
    (file := tmp_path / "predictions").write_text(start + rest)
    spec = find_task("climateviz_ct")
    try:
        records = Predictions.read(file, spec).by_id.values()
        assert all(record.prediction in (None, *spec.setting.labels) for record in records)
    except ClaimTasksError as error:
        assert str(file) in str(error)


def test_the_published_scores_are_reproduced(labels_only, submission, tmp_path):
    gold = {sample["id"]: sample["label"] for sample in labels_only["samples"]}
    theirs = {row["claim_id"]: row["pred_label"] for row in json.loads(submission.read_text())}
    everyone = [({"accuracy": 77.9249, "pair_accuracy": 58.3333}, theirs)]
    for run in labels_only["runs"]:
        coded = zip(gold, run["preds"], strict=True)
        said = {name: labels_only["labels"][int(c, 36)] for name, c in coded if c != "-"}
        everyone.append((run["metrics"], said))
    assert len(everyone) == 6
    for published, said in everyone:
        rows = [{"claim_id": name, "pred_label": label} for name, label in said.items()]
        (tmp_path / "s.json").write_text(json.dumps(rows))
        found = as_json("score", "sciclaimeval_test", tmp_path / "s.json")
        assert round(100 * found["acc"], 4) == published["accuracy"]
        assert round(100 * found["pair_acc"], 4) == published["pair_accuracy"]
        both = [*gold.values()], [said.get(name, "") for name in gold]
        f1 = f1_score(*both, labels=["Supported", "Refuted"], average="macro")
        assert found["macro_f1"] == pytest.approx(f1, abs=1e-12)


def test_no_pair_right_still_has_an_interval(labels_only, tmp_path):
    rows = [{"claim_id": row["id"], "pred_label": "Supported"} for row in labels_only["samples"]]
    (file := tmp_path / "s.json").write_text(json.dumps(rows))
    low, high = as_json("score", "sciclaimeval_test", file)["intervals"]["pair_acc"]
    assert low == 0 and 3 / 432 < high < 0.05
    assert f"0.0000 to {high:.4f}" in claimtasks("score", "sciclaimeval_test", file).out
