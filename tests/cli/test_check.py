"""`claimtasks check` agrees with `lm_eval`, and is safe to read in a terminal."""

import json

import pytest
from in_process import _call, claimtasks
from support import evaluate, own_task, write_csv

from lm_eval_claimtasks.cli.main import main


def failed_check(*arguments):
    printed = _call(main, "claimtasks", "check", *arguments)
    assert printed.error and "ready" not in printed.out
    return printed.out + printed.error


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('doc_to_text: "Is it so? {{claim}}"', "must hold <image>"),
        ('doc_to_text: "<image> {{clam}}"', "'clam' is undefined"),
        (
            "doc_to_text: \"{% if label != 'NEI' %}<image>{% endif %}{{claim}}\"",
            "must hold <image>",
        ),
        ("doc_to_text: !function nowhere.prompt", "nowhere"),
        ("doc_to_image: images", "doc_to_image: not supported"),
        ("num_fewshot: 500", "cannot have 500 shots"),
        ("generation_kwargs: {temperature: hot}", "temperature"),
        ("metadata: {claimtasks_evidence: reversed}", "cannot apply"),
    ],
)
def test_it_refuses_what_a_run_refuses(server, generated, tmp_path, keys, message):
    tasks = own_task(tmp_path, f"task: mine\n{keys}")
    with pytest.raises(Exception, match=message):
        evaluate(server, generated, tasks)
    said = failed_check("mine", "--include_path", tmp_path, "--data", generated)
    assert "cannot run  mine" in said and message in said and not server.seen


def test_a_fault_in_a_groups_own_keys_is_found(generated, tmp_path):
    (tmp_path / "group.yaml").write_text("group: both\ntask: [climateviz_ct]\nrepeats: 0\n")
    arguments = "both", "--include_path", tmp_path, "--data", generated
    printed = _call(main, "claimtasks", "check", *arguments)
    assert printed.error and "cannot run  both" in printed.out and "repeats: 0" in printed.out


def test_it_shows_the_columns_and_the_first_prompt_that_a_run_sends(server, tmp_path, caplog):
    row = {"claim": "It rained.", "label": "true", "evidence": "Wet\nstreets.", "topic": "rain"}
    write_csv(file := tmp_path / "my.csv", [row])
    with caplog.at_level("INFO", "lm_eval"):
        evaluate(server, tmp_path, "own_claims", {"claims": str(file)})
    given = json.dumps({"claimtasks_claims": str(file)})
    said = claimtasks("check", "own_claims", "--metadata", given).out
    assert server.seen[0].text in said
    for text in (said, caplog.text):
        unsent = next(line for line in text.splitlines() if "not sent" in line)
        assert "topic" in unsent and "evidence" not in unsent


def test_no_control_character_is_printed_raw(tmp_path):
    codes = "\x1b[2J\x9b1m\x07\u202e"
    row = {"id": f"a{codes}", "claim": f"b{codes}", "label": "true", "evidence": f"c{codes}"}
    file = tmp_path / "my.jsonl"
    arguments = "own_claims", "--metadata", json.dumps({"claimtasks_claims": str(file)})
    file.write_text(json.dumps(row) + "\n")
    ready = claimtasks("check", *arguments).out
    file.write_text(2 * (json.dumps(row) + "\n"))
    own_task(tmp_path, "task: mine")
    (tmp_path / f"broken{codes}.yaml").write_text("{")
    unknown = failed_check(f"d{codes}", "--include_path", tmp_path)
    assert "Skipping a YAML" in unknown
    for said in (ready, failed_check(*arguments), unknown):
        assert r"\x1b[2J\x9b1m\x07\u202e" in said
        assert all(line.isprintable() for line in said.split("\n"))
