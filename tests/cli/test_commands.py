"""`check`, `generate`, `tables` and `graphs`."""

import json
import shutil
import subprocess
import sys
import time

import pytest
from chat_server import completion
from support import BIN, FAST_TRIPLETS, evaluate, loaded, read_csv

from lm_eval_claimtasks.cli import main as cli
from lm_eval_claimtasks.tasks import catalog

TABLES = "climateviz/tables.csv"


@pytest.mark.slow
def test_help_imports_neither_torch_nor_the_harness():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", BIN / "claimtasks", "--help"],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "leaderboard" in shown.stdout and "typer" in imported
    assert imported.isdisjoint({"torch", "lm_eval", "numpy"})


@pytest.fixture
def claimtasks(monkeypatch, capsys):
    """The command in this process. Returns all that it said."""

    def run(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["claimtasks", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        code = ended.value.code
        assert (1 if isinstance(code, str) else code) == status
        return capsys.readouterr().out + (code if isinstance(code, str) else "")

    return run


@pytest.mark.slow
def test_generate_then_check(claimtasks, tmp_path):
    claimtasks("generate", tmp_path, "--charts", 3, "--seed", 4)
    options = json.dumps({"claimtasks_skip_metrics": FAST_TRIPLETS["skip_metrics"]})
    said = claimtasks("check", "--data", tmp_path, "--metadata", options)
    for name, spec in catalog.tasks().items():
        generated = spec.benchmark_name in ("climateviz", "sciclaimeval", "claimsynth")
        assert (f"ready       {name}:" if generated else f"cannot run  {name}\n") in said
    (tmp_path / TABLES).unlink()
    said = claimtasks("check", "climateviz", "--data", tmp_path, status=1)
    assert "ready       climateviz_ct:" in said and "claimtasks tables" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["check", "climatevis_ct"], "The closest: climateviz_ct"),
        (["check", "--metadata", "{oops"], "--metadata: not valid JSON"),
        (["check", "--metadata", '{"claimtask_data": "x"}'], "Did you mean claimtasks_data"),
        (["generate", "x", "--charts", 10**9], "from 1 to"),
        (["score", "climateviz_ct", "none.csv"], "none.csv: No such file"),
        (["tables"], "ClimateViz_test.csv is missing"),
        (["audit", "climateviz", "--data", __file__], "is a file"),
        (["audit", "own_claims"], "claimtasks_claims"),
        (["check", "mine"], "needs --include_path"),
        (["check", "--include_path", "nowhere"], "no YAML of a claim task"),
    ],
)
def test_a_mistake_gets_a_message_and_no_traceback(
    claimtasks, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    assert message in claimtasks(*arguments, status=1)


@pytest.mark.slow
def test_tables_resumes_after_a_kill_and_keeps_what_the_user_wrote(claimtasks, data, tmp_path):
    import tiny_deplot

    chart = read_csv(data / TABLES)[0]["classification_id"]
    mine = f"My tables\nNote;Classification ID;Table\nkeep me;{chart};a | b\n"
    (data / TABLES).write_text(mine)
    model = tiny_deplot.build(tmp_path / "deplot")
    arguments = [
        "tables",
        "--data",
        str(data),
        "--model",
        str(model),
        "--batch-size",
        "1",
        "--max-tokens",
        "60",
    ]
    with subprocess.Popen([BIN / "claimtasks", *arguments], stderr=subprocess.DEVNULL) as process:
        while (data / TABLES).stat().st_size == len(mine) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    before = (data / TABLES).read_text()
    assert "Added" in claimtasks(*arguments)
    after = (data / TABLES).read_text()
    assert after.startswith(before) and f"keep me;{chart};a | b" in after and "<0x" not in after
    for task in ("climateviz_ctt", "climateviz_ctt_dev"):
        assert all(claim.table for claim in loaded(task, data).claims)
    assert "Every chart has a table" in claimtasks(*arguments)


def test_tables_refuses_a_read_only_folder_before_it_loads_a_model(claimtasks, data):
    (data / TABLES).unlink()
    (data / "climateviz").chmod(0o555)
    assert "read-only" in claimtasks("tables", "--data", data, status=1)


@pytest.mark.slow
def test_graphs_resume_and_are_marked_as_model_labelled(claimtasks, server, data):
    shutil.rmtree(folder := data / "climateviz/graphs")
    graph = json.dumps({"facts": [{"subject": "rain", "relation": "rose by", "value": 3}] * 2})
    server.answer = lambda _: completion(graph[:-20], "length") if len(server.seen) == 1 else graph
    model = (
        "--model",
        "local-chat-completions",
        "--model_args",
        server.model_args(api_key="sk-secret"),
    )
    assert "1 charts got a cut-off" in claimtasks("graphs", "--data", data, *model, status=1)
    asked = len(server.seen)
    claimtasks("graphs", "--data", data, *model)
    assert len(server.seen) == asked + 1 == len(list(folder.iterdir())) + 1
    row = read_csv(data / "climateviz/ClimateViz_test.csv")[0]
    assert row["fact"] in server.seen[0].text and row["annotated_title"] in server.seen[0].text
    saved = (folder / f"{row['classification_id']}.json").read_text()
    assert "model-labelled" in saved and "sk-secret" not in saved
    task = "climateviz_ct_explain"
    result = evaluate(server, data, task, FAST_TRIPLETS)["results"][task]
    assert "graphs model-labelled by mock" in result["alias"] and result["triplet_f1,none"] == 1


@pytest.mark.slow
def test_graphs_from_a_local_model_that_writes_none(claimtasks, data, tiny_vlm):
    next(
        (data / "climateviz/graphs").glob(f"{read_csv(data / TABLES)[0]['classification_id']}*")
    ).unlink()
    local = "--model", "hf-multimodal", "--model_args", f"pretrained={tiny_vlm}", "--device", "cpu"
    done = claimtasks("graphs", "--data", data, *local, "--gen_kwargs", "max_gen_toks=4", status=1)
    assert "Wrote 0 graphs" in done and "unreadable" in done
    assert "could not start" in claimtasks("graphs", "--data", data, "--model", "nope", status=1)
