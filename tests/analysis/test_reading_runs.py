"""Older runs, finish reasons, votes, filters and the user's own tasks, in every command."""

import itertools
import json
import shutil
from collections import defaultdict

import pytest
from chat_server import ChatServer, completion
from in_process import (
    FORMAT_1,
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
from support import write_csv

from lm_eval_claimtasks.analysis.reading.sources import read_runs
from lm_eval_claimtasks.benchmarks.claimsynth.generate import generate
from lm_eval_claimtasks.locations import TASK_YAMLS

CHANGE = "acc was 1.0000 and is now 0.7500"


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


@pytest.mark.slow
def test_every_command_says_when_parsing_again_changes_a_score(tmp_path):
    generate(data := tmp_path / "data", charts=2, seed=1)
    task = "--task", "climateviz_ct"
    for command in (
        ("score", "climateviz_ct", samples_file(FORMAT_1, "climateviz_ct"), "--data", data),
        ("compare", FORMAT_1, FORMAT_1, *task),
        ("leaderboard", FORMAT_1, *task),
    ):
        assert CHANGE in claimtasks(*command).out
        assert CHANGE in claimtasks(*command, "--json").err
    claimtasks("report", FORMAT_1, *task, "-o", page := tmp_path / "r.html", "--data", data)
    assert CHANGE in page.read_text()


@pytest.mark.slow
def test_the_recorded_finish_reason_decides(runs, tmp_path):
    run, task = shutil.copytree(runs / "strong", tmp_path / "run"), "climateviz_ct"
    lines, text = samples(run, task), "Therefore, the claim is supported."
    supported = sum(line["doc"]["label"] == "support" for line in lines) / len(lines)
    for reason, value in {"stop": supported, "length": 0}.items():
        for line in lines:
            line.update(resps=[[text]], filtered_resps=[text], finish_reason=reason)
        write_lines(samples_file(run, task), lines)
        assert as_json("leaderboard", run, "--task", task)[0]["runs"][0]["value"] == value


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
