"""Older runs, saved results, votes, filters and the user's own tasks, in every command."""

import itertools
import json
import shutil
from collections import defaultdict

import pytest
from chat_server import ChatServer, completion
from in_process import (
    FORMAT_1,
    FORMAT_2,
    as_json,
    claimtasks,
    copy_with,
    logged_run,
    refusal,
    results,
    samples,
    samples_file,
    write_lines,
)
from support import evaluate, write_csv

from lm_eval_claimtasks.analysis.reading.sources import read_runs
from lm_eval_claimtasks.benchmarks.claimsynth.generate import generate
from lm_eval_claimtasks.locations import TASK_YAMLS


def test_an_older_run_opens_whole_but_is_not_vouched_for(tmp_path):
    claimed = copy_with(FORMAT_1, tmp_path / "older", official=True, release="test@f495be2")
    for run in read_runs([claimed]):
        logged = samples(FORMAT_1, run.spec.name)
        assert [record.reply for record in run.records] == [s["resps"][0][0] for s in logged]
        assert [sample.image_keys for sample in run.samples] == [s["doc"]["images"] for s in logged]
        assert {(r.finish_reason, r.usage) for each in run.records for r in each.replies} == {
            (None, None)
        }
    boards = as_json("leaderboard", claimed, copy_with(FORMAT_1, tmp_path / "b", model="other"))
    assert [(board["official"], len(board["runs"])) for board in boards] == [(False, 2)] * 2
    assert "did not check its prompt or its evidence" in claimtasks("leaderboard", claimed).out


def test_older_runs_with_other_prompts_share_no_board(tmp_path):
    file = next(copy_with(FORMAT_1, tmp_path / "leak", model="leak").glob("results_*"))
    file.write_text(file.read_text().replace("|prompt:", "|prompt:0"))
    boards = as_json("leaderboard", FORMAT_1, file, "--task", "climateviz_ct")
    assert [len(board["runs"]) for board in boards] == [1, 1]
    assert boards[0]["digest"] != boards[1]["digest"]


@pytest.mark.parametrize(
    ("run", "task", "filter_name"),
    [
        (FORMAT_1, "climateviz_ct", "none"),
        (FORMAT_1, "sciclaimeval_test", "none"),
        (FORMAT_2, "sciclaimeval_test", "none"),
        (FORMAT_2, "voted", "none"),
        (FORMAT_2, "sifted", "first"),
        (FORMAT_2, "sifted", "most"),
    ],
)
def test_an_older_run_has_the_scores_that_it_recorded(run, task, filter_name):
    recorded = {
        key.removesuffix(f",{filter_name}"): None if value == "N/A" else value
        for key, value in results(run)["results"][task].items()
        if key.endswith(f",{filter_name}")
    }
    found = as_json("score", task, run, "--filter", filter_name)
    assert {key: found[key] for key in recorded} == pytest.approx(recorded) and recorded["acc"]
    assert "follow_up_rate" not in found and "no follow-up" in found["notes"]
    (board,) = as_json("leaderboard", run, "--task", task, "--filter", filter_name, "--metric=acc")
    assert board["runs"][0]["value"] == recorded["acc"]


def test_an_older_samples_file_is_not_parsed_again(tmp_path):
    generate(data := tmp_path / "data", charts=2, seed=1)
    file = samples_file(FORMAT_1, "climateviz_ct")
    found = as_json("score", "climateviz_ct", file, "--data", data)
    assert "Wait, let me check" in file.read_text()
    assert found["acc"] == 1 and "follow_up_rate" not in found


def test_compare_says_when_the_task_versions_differ():
    said = claimtasks("compare", FORMAT_1, FORMAT_2, "--task", "sciclaimeval_test").out
    assert "different task versions, 1.0 and 2.0" in said
    assert "versions" not in claimtasks("compare", FORMAT_2, FORMAT_2).out


@pytest.mark.parametrize(
    ("change", "message"),
    [({"prediction": "maybe"}, "is none of"), ({"probabilities": {"NEI": 3}}, "do not sum to 1")],
)
def test_an_edited_sample_is_refused(tmp_path, change, message):
    run = shutil.copytree(FORMAT_2, tmp_path / "run")
    write_lines(samples_file(run, "voted"), [line | change for line in samples(run, "voted")])
    assert message in refusal("score", "voted", run)


@pytest.mark.slow
def test_results_saved_from_python_open_in_every_command(generated, oracle, tmp_path):
    task = "sciclaimeval_test"
    with ChatServer(lambda seen: completion(oracle(seen), usage=(9, 1))) as server:
        live = evaluate(server, generated, task)
    for indent in (None, 2):
        (file := tmp_path / "mine.json").write_text(json.dumps(live, default=str, indent=indent))
        assert as_json("score", task, file)["acc"] == live["results"][task]["acc,none"] == 1
    assert as_json("compare", file, tmp_path)[task]["acc"]["difference"] == 0
    assert as_json("leaderboard", file)[0]["runs"][0]["value"] == 1
    assert as_json("cost", file, "--input-price", 1, "--output-price", 1)[task]["spent"] > 0
    claimtasks("report", file, "-o", tmp_path / "report.html")
    assert "Wrote" in claimtasks("submit", file, "--task", task, "-o", tmp_path / "s.json").out
    (run,) = read_runs([file])
    assert run.records[0].claim.text in json.loads(run.samples[0].prompt)[0]["content"]
    file.write_text(json.dumps(live | {"samples": {}}, default=str))
    assert "holds no samples" in refusal("leaderboard", file)


@pytest.fixture(scope="module")
def own_tasks(generated, oracle, tmp_path_factory):
    """Three draws, of which the first is wrong: as a vote, and through two filters."""
    folder = tmp_path_factory.mktemp("own_tasks")
    start = f"include: {TASK_YAMLS / 'climateviz/climateviz_ct.yaml'}\ntag: []\nrepeats: 3\n"
    filters = {"first": "take_first", "most": "majority_vote"}
    listed = [{"name": name, "filter": [{"function": each}]} for name, each in filters.items()]
    (folder / "voted.yaml").write_text(f"{start}task: voted\n")
    (folder / "sifted.yaml").write_text(f"{start}task: sifted\nfilter_list: {json.dumps(listed)}\n")
    turns = defaultdict(itertools.count)

    def answer(seen):
        right, turn = oracle(seen), next(turns[seen.text, *seen.images])
        return completion(right if turn % 3 else "NEI" if right == "refute" else "refute")

    tasks = f"{folder / 'voted.yaml'},{folder / 'sifted.yaml'}"
    with ChatServer(answer) as server:
        logged_run(server, generated, tasks, folder / "run", "--gen_kwargs", "temperature=0.7")
    return folder


@pytest.mark.slow
def test_repeats_vote(own_tasks, generated):
    (standing,) = as_json("leaderboard", own_tasks / "run", "--task", "voted")[0]["runs"]
    assert standing["value"] == 1 and "vote of 3" in standing["choices"]
    score = "score", "voted", samples_file(own_tasks / "run", "voted"), "--data", generated
    assert as_json(*score, "--include_path", own_tasks)["acc"] == 1
    assert "--include_path" in refusal(*score)


@pytest.mark.slow
def test_vote_shares_give_the_same_metrics_live_and_stored(own_tasks, runs):
    live = results(own_tasks / "run")["results"]["voted"]
    stored = as_json("score", "voted", own_tasks / "run")
    assert stored["brier"] == pytest.approx(2 / 9) and stored["ece"] == pytest.approx(1 / 3)
    for key in ("auroc", "brier", "ece", "probability_rate", "auroc_stderr", "ece_stderr"):
        assert stored[key] == pytest.approx(live[f"{key},none"])
    assert "pair_rank_acc" not in stored
    assert "auroc" not in as_json("score", "climateviz_ct", runs / "strong")


@pytest.mark.slow
def test_each_command_names_its_filter(own_tasks, generated):
    run, task = own_tasks / "run", ("--task", "sifted")
    live = {name: results(run)["results"]["sifted"][f"acc,{name}"] for name in ("first", "most")}
    assert live["first"] < live["most"] == 1
    score = "score", "sifted", samples_file(run, "sifted"), "--data", generated
    score += "--include_path", own_tasks
    for name, flag in {"first": (), "most": ("--filter", "most")}.items():
        (standing,) = as_json("leaderboard", run, *task, *flag)[0]["runs"]
        scored = as_json(*score, *flag)
        assert standing["value"] == scored["acc"] == live[name]
        assert f"filter {name}" in standing["notes"] and f"filter {name}" in scored["notes"]
    both = "compare", run, run, *task, "--filter", "first", "--filter", "most"
    assert as_json(*both)["sifted"]["acc"]["difference"] == 1 - live["first"]
    assert "mock, " in (said := claimtasks(*both).out) and "changed" not in said
    assert len(as_json("leaderboard", run, "--filter", "most")) == 2
    assert "only first, most" in refusal("leaderboard", run, "--filter", "best")
    assert "filter most" in refusal("leaderboard", run, "--task", "voted", "--filter", "most")


@pytest.mark.slow
def test_own_claims_work_in_every_command_once_their_file_is_gone(server, tmp_path):
    rows = [
        {
            "id": n,
            "claim": f"Claim {n}",
            "label": ("support", "refute")[n % 2],
            "evidence": f"Evidence {n}",
            "topic": "ab"[n > 2],
        }
        for n in range(8)
    ]
    write_csv(claims := tmp_path / "my.csv", rows)
    write_csv(other := tmp_path / "other.csv", [row | {"prediction": row["label"]} for row in rows])
    run = logged_run(
        server, tmp_path, "own_claims", tmp_path / "run", options={"claims": str(claims)}
    )
    option = "--metadata", json.dumps({"claimtasks_claims": str(claims)})
    for file, macro_f1 in {samples_file(run, "own_claims"): 1 / 3, other: 1}.items():
        assert as_json("score", "own_claims", file, *option)["macro_f1"] == pytest.approx(macro_f1)
    claims.unlink()
    assert as_json("compare", run, other)["own_claims"]["acc"]["difference"] == 0.5
    (board,) = as_json("leaderboard", run, other, "--by", "topic")
    assert [standing["name"] for standing in board["runs"]] == ["other", "mock"]
    slices = [(s["slice"], s["claims"], s["value"]) for s in board["runs"][1]["scores"]]
    assert slices == [(None, 8, 0.5), ("b", 5, 0.4), ("a", 3, 2 / 3)]
    assert not board["official"] and "partial" not in json.dumps(board)
