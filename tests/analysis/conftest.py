import json

import pytest
from chat_server import ChatServer, completion
from in_process import RESULTS, TASKS, logged_run
from support import FAST_TRIPLETS, Oracle


@pytest.fixture(scope="session")
def oracle(generated):
    return Oracle(generated)


def counted(answer):
    """With token counts that differ from claim to claim."""

    def respond(seen):
        return completion(text := answer(seen), usage=(len(seen.text), len(text)))

    return respond


@pytest.fixture(scope="session")
def runs(generated, oracle, tmp_path_factory):
    """A perfect model, and one that gives no answer to about half of the claims."""
    root = tmp_path_factory.mktemp("runs")
    for name, answer in {"strong": oracle, "weak": oracle.half_of_the_time("Hm\u2028m.")}.items():
        with ChatServer(counted(answer)) as server:
            tasks = ",".join(TASKS)
            logged_run(server, generated, tasks, root / name, options=FAST_TRIPLETS, model=name)
    return root


@pytest.fixture(scope="session")
def pilot(generated, oracle, tmp_path_factory):
    """The perfect model on 12 of the 24 claims, with choices of its own."""
    more = "--limit", 12, "--gen_kwargs", "temperature=0.7,reasoning_effort=high"
    with ChatServer(counted(oracle)) as server:
        output = tmp_path_factory.mktemp("pilot")
        return logged_run(server, generated, "climateviz_ct", output, *more, model="strong")


@pytest.fixture(scope="session")
def submission(real):
    return real / "full/sciclaimeval/qwen3-vl-32b_task1_test_predictions.json"


@pytest.fixture
def labels_only(real, tmp_path, monkeypatch, offline):
    """The data folder, with nothing but the organisers' results file. Returns its subtask 1."""
    (file := tmp_path / "labels" / RESULTS).parent.mkdir(parents=True)
    file.symlink_to(real / "sample" / RESULTS)
    monkeypatch.setenv("CLAIMTASKS_DATA", str(tmp_path / "labels"))
    return json.loads(file.read_text())["tasks"]["1"]
