"""What a new user is told when the tasks of a command lack their files."""

import shlex
import shutil
import sys

import pytest
from lm_eval.tasks import TaskManager
from mirror import Mirror

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.hooks.first_run import load_or_explain

MODEL = ["--model", "local-chat-completions", "--apply_chat_template"]


@pytest.fixture(scope="module")
def manager():
    return TaskManager(include_defaults=False)


@pytest.fixture
def told(manager, data, monkeypatch):
    """A data folder with what anyone can get, but for SciTab."""
    shutil.rmtree(data / "climateviz/charts")
    for name in ("climateviz/tables.csv", "sciclaimeval/data/test_task1_release.json"):
        (data / name).unlink()
    monkeypatch.setenv("CLAIMTASKS_DATA", str(data))

    def run(tasks, *arguments, program="/env/bin/lm_eval"):
        monkeypatch.setattr(sys, "argv", [program, *(arguments or ["--tasks", tasks])])
        with pytest.raises(ClaimTasksError) as raised:
            load_or_explain(manager, tasks.split(","), manager.load)
        return str(raised.value)

    return run


def command_in(message):
    return shlex.split(message.splitlines()[-1])


@pytest.mark.parametrize("tasks", ["claimtasks", "climateviz_ctt,sciclaimeval_test"])
def test_one_message_covers_every_task_and_ends_with_a_command_that_runs(told, manager, tasks):
    message = told(tasks, *MODEL, "--tasks", tasks, "--output_path", "my runs")
    for part in ("climateviz_ctt cannot", "ask the authors", "sciclaimeval_test cannot", "gated"):
        assert part in message
    assert "`claimtasks tables` once you have the charts" in message
    assert "skip_missing" not in message and "the 0 claims" not in message
    offered = ["lm_eval", *MODEL, "--tasks", "sciclaimeval_val", "--output_path", "my runs"]
    assert command_in(message) == offered
    loaded = load_or_explain(manager, ["sciclaimeval_val"], manager.load)
    assert list(loaded["tasks"]) == ["sciclaimeval_val"]


@pytest.mark.parametrize(
    ("tasks", "instead"),
    [
        ("climateviz_ct,climateviz_claim_only", "sciclaimeval_val,scitab,climateviz_claim_only"),
        ("climateviz_tt", "scitab"),
        ("sciclaimeval_test_table_json", "sciclaimeval_val_table_json"),
    ],
)
def test_the_nearest_tasks_suit_the_same_model(told, real, tmp_path, monkeypatch, tasks, instead):
    with Mirror(real / "full").standing_in(monkeypatch, tmp_path):
        assert command_in(told(tasks)) == ["lm_eval", "--tasks", instead]


@pytest.mark.parametrize(
    "spelled",
    [
        ["--tasks=claimtasks", "--num_fewshot", "2"],
        ["-t", "climateviz_ctt", "sciclaimeval_test", "-f2"],
        ["--task", "claimtasks", "--samples", '{"climateviz_ctt": [1]}'],
        ["--num_fewshot=2"],
    ],
)
def test_what_the_open_tasks_would_refuse_is_left_out(told, spelled):
    message = told("claimtasks", "run", *spelled, program="/lib/lm_eval/__main__.py")
    assert command_in(message) == ["lm_eval", "run", "--tasks", "sciclaimeval_val"]


@pytest.mark.parametrize(
    "given",
    [
        ["--model_args", "model=m,api_key=sk-secret"],
        ["--model_args=api_key=sk-secret,model=m"],
        ["-a", "model=m", "api_key=sk-secret"],
        ["--model_args", '{"model": "m", "api_key": "sk-secret"}'],
        ["--model_args", "base_url=http://me:sk-secret@127.0.0.1/v1"],
        ["--hf_hub_log_args", "token=sk-secret"],
    ],
)
def test_keys_are_hidden(told, given):
    message = told("claimtasks", *given, "--tasks", "claimtasks")
    assert "sk-secret" not in message and "put your key back" in message
    assert len(command_in(message)) == len(given) + 3


def test_with_no_network_it_says_what_can_work(told, data):
    shutil.rmtree(data)
    message = told("claimtasks")
    assert "charts are not public" in message and "without HF_HUB_OFFLINE" in message
    assert command_in(message)[-1] == "sciclaimeval_val,scitab"
    assert command_in(told("claimtasks_open"))[-1] == "claimsynth_ct"


def test_a_script_gets_the_tasks_and_no_command(told):
    assert told("claimtasks", program="train.py").endswith("tasks=['sciclaimeval_val']")


def test_damage_is_reported_beside_what_is_missing(told, data):
    (data / "sciclaimeval/data/dev_task1_release.json").write_text("[")
    message = told("climateviz_ct,sciclaimeval_val,own_claims")
    assert "no chart" in message and "not valid JSON" in message and "claimtasks_claims" in message


@pytest.mark.parametrize("tasks", ["claimtasks,climateviz", "scitab,claimtasks_open"])
def test_overlapping_names_get_one_line(told, tasks):
    (line,) = told(tasks).splitlines()
    assert "twice" in line and all(name in line for name in tasks.split(","))
