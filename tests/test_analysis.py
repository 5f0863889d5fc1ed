"""`score`, `submit`, `compare`, `leaderboard` and `audit`, on the output of real `lm_eval` runs."""

import csv
import io
import json
import shutil

import pytest
from chat_server import ChatServer
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import f1_score
from support import (
    FAST_TRIPLETS,
    Oracle,
    claimtasks,
    logged_run,
    metadata,
    read_csv,
    results_in,
    write_csv,
)

from lm_eval_claimtasks.analysis.predictions import read_answers
from lm_eval_claimtasks.benchmarks.catalog import find_task
from lm_eval_claimtasks.errors import ClaimTasksError

TASKS = "climateviz_ct,climateviz_ctt_explain,sciclaimeval_test,sciclaimeval_test_evidence"
RESULTS = "sciclaimeval/complete_run_results.json"
HOSTILE_NAME = "=weak|<b>[red]"


@pytest.fixture(scope="module")
def runs(generated, tmp_path_factory):
    """A perfect model, and one that gives no answer to about half of the claims."""
    root, oracle = tmp_path_factory.mktemp("runs"), Oracle(generated)
    models = {"strong": oracle, "weak": oracle.half_of_the_time("Hm\u2028m.")}
    for name, answer in models.items():
        with ChatServer(answer) as server:
            model = {"model": name, "api_key": "sk-secret"}
            logged_run(
                server, generated, TASKS, root / name, options=FAST_TRIPLETS, model_args=model
            )
    return root


def as_json(*arguments, **more):
    return json.loads(claimtasks(*arguments, "--json", **more).stdout)


def score(task, file, folder):
    return as_json("score", task, file, "--metadata", json.dumps(metadata(folder, FAST_TRIPLETS)))


def samples(run, task):
    return next(run.rglob(f"samples_{task}_2*.jsonl"))


@pytest.mark.parametrize("task", TASKS.split(","))
def test_score_repeats_the_live_run_without_images(runs, data, task):
    for image in data.rglob("*.png"):
        image.unlink()
    live, again = (
        results_in(runs / "weak")["results"][task],
        score(task, samples(runs / "weak", task), data),
    )
    metrics = [key for key in live if key.endswith(",none")]
    assert 0 < again["acc"] < 1 and len(metrics) >= 6
    for key in metrics:
        assert again[key.removesuffix(",none")] == (None if live[key] == "N/A" else live[key])


@pytest.mark.parametrize("task", ["sciclaimeval_test", "sciclaimeval_test_evidence"])
def test_a_submission_scores_as_its_run_did_and_fills_nothing_in(runs, generated, tmp_path, task):
    said = claimtasks("submit", runs / "weak", "--task", task, "-o", tmp_path / "s.json").stdout
    rows, live = (
        json.loads((tmp_path / "s.json").read_text()),
        results_in(runs / "weak")["results"][task],
    )
    blank = sum(row["pred_label"] == "" for row in rows)
    assert f"{blank} unanswered" in said and blank == round(
        len(rows) * (1 - live["parse_rate,none"])
    )
    assert set(rows[0]) == {"sample_id" if "evidence" in task else "claim_id", "pred_label"}
    assert score(task, tmp_path / "s.json", generated)["acc"] == live["acc,none"]


def test_submitted_labels_stand_as_they_are_and_missing_ids_are_wrong(generated, tmp_path):
    gold = json.loads((generated / RESULTS).read_text())["tasks"]["1"]["samples"]
    rows = [{"claim_id": sample["id"], "pred_label": sample["label"]} for sample in gold]
    rows[1]["pred_label"] = rows[1]["pred_label"].lower()
    (file := tmp_path / "s.json").write_text(json.dumps(rows[1:]))
    found = score("sciclaimeval_test", file, generated)
    assert (found["acc"], found["missing_ids"]) == ((len(gold) - 2) / len(gold), [gold[0]["id"]])
    for content, message in [
        (rows * 2, "duplicate ids"),
        ([{"id": 1}], "row 1"),
        ([], "share no id"),
    ]:
        file.write_text(json.dumps(content))
        assert (
            message
            in claimtasks("score", "sciclaimeval_test", file, "--data", generated, status=1).stderr
        )


def test_the_authors_prediction_csv(generated, tmp_path):
    rows = read_csv(generated / "climateviz/ClimateViz_test.csv")
    for row in rows:
        graph = generated / f"climateviz/graphs/{row['classification_id']}.json"
        row.update(predicted_label=row["label"].upper(), explanation=graph.read_text())
    rows[1].update(predicted_label="unknown", explanation="")
    write_csv(tmp_path / "p.csv", rows[:0:-1])
    found = score("climateviz_ct_explain", tmp_path / "p.csv", generated)
    assert found["acc"] == found["triplet_f1"] == (len(rows) - 2) / len(rows)
    assert len(found["missing_ids"]) == 1


STARTS = [
    "",
    "[",
    '[{"claim_id":',
    '{"doc":',
    "classification_id,annotated_title,generated fact,label,predicted_label\n",
]


@settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(STARTS), st.text('[]{}",:;\n\r\0 1aNEI\\', max_size=40))
def test_any_prediction_file_is_read_or_refused_by_name(tmp_path, start, rest):
    (file := tmp_path / "predictions").write_text(start + rest)
    spec = find_task("climateviz_ct")
    try:
        assert all(
            a.prediction in (None, *spec.setting.labels) for a in read_answers(spec, file)[0]
        )
    except ClaimTasksError as error:
        assert str(file) in str(error)


def published_runs(real):
    task = json.loads((real / "sample" / RESULTS).read_text())["tasks"]["1"]
    ids = [sample["id"] for sample in task["samples"]]
    for run in task["runs"]:
        pairs = zip(ids, run["preds"], strict=True)
        yield run["metrics"], {i: task["labels"][int(c, 36)] for i, c in pairs if c != "-"}
    theirs = json.loads(next((real / "full/sciclaimeval").iterdir()).read_text())
    yield (
        {"accuracy": 77.9249, "pair_accuracy": 58.3333},
        {r["claim_id"]: r["pred_label"] for r in theirs},
    )


def test_the_published_scores_are_reproduced(real, tmp_path):
    gold = json.loads((real / "sample" / RESULTS).read_text())["tasks"]["1"]["samples"]
    everyone = list(published_runs(real))
    assert len(everyone) == 6
    for published, said in everyone:
        rows = [{"claim_id": name, "pred_label": label} for name, label in said.items()]
        (tmp_path / "s.json").write_text(json.dumps(rows))
        found = score("sciclaimeval_test", tmp_path / "s.json", real / "sample")
        assert round(100 * found["acc"], 4) == published["accuracy"]
        assert round(100 * found["pair_acc"], 4) == published["pair_accuracy"]
        truth, predicted = zip(*((s["label"], said.get(s["id"], "")) for s in gold), strict=True)
        theirs = f1_score(truth, predicted, labels=["Supported", "Refuted"], average="macro")
        assert found["macro_f1"] == pytest.approx(theirs, abs=1e-12)


def test_compare_gives_second_minus_first_for_every_metric(runs):
    found = as_json("compare", runs / "weak", runs / "strong")
    weak, strong = (results_in(runs / name)["results"] for name in ("weak", "strong"))
    assert set(found) == set(TASKS.split(",")) and "bleu" in found["climateviz_ctt_explain"]
    for task, gaps in found.items():
        for metric, gap in gaps.items():
            a, b = weak[task][f"{metric},none"], strong[task][f"{metric},none"]
            assert gap["difference"] == (None if "N/A" in (a, b) else pytest.approx(b - a))
    gap = found["climateviz_ct"]["acc"]
    assert gap["low"] < gap["difference"] < gap["high"] and 0 < gap["p"] <= 1


def test_compare_takes_two_settings_and_refuses_other_claims(runs, server, generated, tmp_path):
    both = runs / "weak", runs / "strong", "--task", "climateviz_ct", "--task"
    assert (
        "climateviz_ct vs climateviz_ctt_explain"
        in claimtasks("compare", *both, "climateviz_ctt_explain").stdout
    )
    assert "different claims" in claimtasks("compare", *both, "sciclaimeval_test", status=1).stderr
    logged_run(server, generated, "climateviz_ct", tmp_path, "--limit", 20)
    assert "4 only in the first" in claimtasks("compare", runs / "weak", tmp_path, status=1).stderr


def test_damaged_or_ambiguous_runs_are_refused(runs, tmp_path):
    def refusal(path):
        return claimtasks("compare", path, runs / "strong", status=1).stderr

    assert "Name one file" in refusal(runs)
    assert "no results file" in refusal(tmp_path) and "No such file" in refusal(tmp_path / "none")
    file = samples(shutil.copytree(runs / "weak", tmp_path / "copy"), "climateviz_ct")
    file.write_text(file.read_text().partition("\n")[2])
    assert "cut off" in refusal(tmp_path)
    file.unlink()
    assert "--log_samples" in refusal(tmp_path)


def test_the_leaderboard_in_each_format(runs, tmp_path):
    results = next(shutil.copytree(runs / "weak", tmp_path / "weak").rglob("results_*"))
    results.write_text(results.read_text().replace('"weak"', json.dumps(HOSTILE_NAME)))
    both = "leaderboard", tmp_path, runs / "strong"
    board = as_json(*both)[0]
    assert [(run["rank"], run["name"]) for run in board["runs"]] == [
        (1, "strong"),
        (2, HOSTILE_NAME),
    ]
    assert not board["official"] and not any(run["official"] for run in board["runs"])
    shown = {
        form: claimtasks(*both, "--format", form).stdout for form in ("table", "markdown", "csv")
    }
    assert HOSTILE_NAME in shown["table"] and "not official" in shown["table"]
    assert r"=weak\|\<b\>\[red\]" in shown["markdown"]
    assert f"'{HOSTILE_NAME}" in [row["run"] for row in csv.DictReader(io.StringIO(shown["csv"]))]
    assert "sk-secret" not in "".join(shown.values())


def test_a_whole_test_run_stands_among_the_published_ones(real, server, tmp_path):
    """The real ids and labels, with stand-ins for the gated input, answered as o4-mini did."""
    folder = tmp_path / "data/sciclaimeval/data"
    folder.mkdir(parents=True)
    (tmp_path / "data" / RESULTS).symlink_to(real / "sample" / RESULTS)
    Image.new("RGB", (8, 8)).save(folder / "blank.png")
    (folder / "paper.json").write_text('{"full_text": []}')
    *baselines, (_, every_id) = published_runs(real)
    common = {
        "evi_type": "table",
        "use_context": "no",
        "evi_path": "blank.png",
        "paper_path": "paper.json",
    }
    rows = [{"claim_id": name, "claim": name, **common} for name in every_id]
    (folder / "test_task1_release.json").write_text(json.dumps(rows))
    server.answer = lambda seen: baselines[3][1].get(seen.claim, "")
    task, everything = "sciclaimeval_test", {"include_unlabelled": True}
    whole = logged_run(server, tmp_path / "data", task, tmp_path / "whole")["results"][task]
    assert (whole["alias"], round(whole["pair_acc,none"], 6)) == (task, 0.611111)
    logged_run(server, tmp_path / "data", task, tmp_path / "part", "--limit", 100)
    official, partial = as_json("leaderboard", tmp_path / "whole", tmp_path / "part")
    ours, twin, *others = official["runs"]
    assert [run["rank"] for run in official["runs"]] == [1, 1, 3, 4, 5, 6]
    assert ours["not_apart_from"] == [twin["name"]] and "o4-mini" in twin["name"]
    assert all(ours["p"][run["name"]] < 0.01 for run in others)
    assert official["official"] and not partial["official"] and len(partial["runs"]) == 1
    logged_run(server, tmp_path / "data", task, tmp_path / "all", options=everything)
    assert (
        "917 rows"
        in claimtasks("submit", tmp_path / "all", "--task", task, "-o", tmp_path / "s").stdout
    )
    (board,) = as_json("leaderboard", tmp_path / "all", tmp_path / "whole")
    assert (board["claims"], len(board["runs"])) == (906, 7)


def test_the_audit(real):
    found = as_json("audit", "--data", real / "full")
    assert found["climateviz"]["blind_acc"] == pytest.approx(0.922, abs=0.002)
    assert found["climateviz"]["majority_acc"] == 3901 / 10004
    assert found["climateviz"]["cues"]["refute"][0] == ".0"
    assert found["claimsynth"]["blind_acc"] <= 0.38
