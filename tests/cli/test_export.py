"""`claimtasks export`."""

import json
from pathlib import Path

import pytest
from chat_server import digest
from in_process import claimtasks, refusal
from PIL import Image
from support import FAST_TRIPLETS, evaluate, loaded, metadata, own_task, read_csv, write_csv

from lm_eval_claimtasks.tasks.catalog import find_task


@pytest.fixture
def export(generated, tmp_path):
    def run(task, *more, options=None, call=claimtasks):
        file = tmp_path / "out" / "prompts.jsonl"
        given = json.dumps(metadata(generated, options))
        printed = call("export", task, "-o", file, "--metadata", given, *more)
        if call is refusal:
            assert not file.exists()
            return printed
        return [json.loads(line) for line in file.read_text().splitlines()]

    return run


def text_of(turn):
    if isinstance(turn["content"], str):
        return turn["content"]
    return "".join(part.get("text", "<img>") for part in turn["content"])


def as_sent(row):
    turns = [(turn["role"], text_of(turn)) for turn in row["messages"]]
    return turns, [digest(Path(path).read_bytes()) for path in row["images"]]


@pytest.mark.parametrize(
    ("task", "options", "flags"),
    [
        ("climateviz_ctt", {}, {}),
        ("climateviz_tt", {}, {"limit": 0.25, "system_instruction": "Be brief. <image>"}),
        ("climateviz_ct", {"evidence": "swapped"}, {"limit": 5, "num_fewshot": 2}),
        ("sciclaimeval_test", {"evidence": "none"}, {"limit": 4}),
        ("sciclaimeval_test_evidence", {"evidence": "reversed"}, {}),
    ],
)
def test_it_writes_what_a_run_sends(export, server, generated, task, options, flags):
    options = {**options, "follow_up": False}
    run = evaluate(server, generated, task, options, **flags)
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    rows = export(task, *words, options=options)
    assert sorted(map(as_sent, rows)) == sorted((seen.turns, seen.images) for seen in server.seen)
    assert [row["id"] for row in rows] == [sample["doc"]["id"] for sample in run["samples"][task]]
    assert {tuple(row) for row in rows} == {("id", "messages", "images")}
    assert all(Path(path).is_absolute() for row in rows for path in row["images"])


def test_no_row_changes_when_the_labels_do(export, data):
    """Nor does an explanation task's gold graph reach the file."""
    options = {"data": str(data)}
    before = export("climateviz_ctt_explain", options=options)
    rows = read_csv(file := data / "climateviz/ClimateViz_test.csv")
    write_csv(file, [row | {"label": "NEI", "fact": "Secret."} for row in rows])
    for graph in (data / "climateviz/graphs").iterdir():
        graph.write_text('{"facts": [{"subject": "a", "relation": "b", "value": "c"}]}')
    after = export("climateviz_ctt_explain", options=options)
    assert sorted(map(json.dumps, after)) == sorted(map(json.dumps, before))


@pytest.mark.parametrize(
    "task", ["sciclaimeval_val", "sciclaimeval_val_evidence", "climateviz_ct_explain_dev"]
)
def test_with_labels_adds_a_reply_that_scores_as_right(export, server, generated, task):
    rows, plain = export(task, "--with-labels"), export(task)
    assert [{**row, "messages": row["messages"][:-1]} for row in rows] == plain
    assert {row["messages"][-1]["role"] for row in rows} == {"assistant"}
    assert all(isinstance(turn["content"], list) for row in rows for turn in row["messages"])
    replies = {
        str(as_sent(p)): text_of(r["messages"][-1]) for p, r in zip(plain, rows, strict=True)
    }
    server.answer = lambda seen: replies[str((seen.turns, seen.images))]
    run = evaluate(server, generated, task, FAST_TRIPLETS)
    assert run["results"][task]["acc,none"] == 1
    assert {sample["label_source"] for sample in run["samples"][task]} == {"asked_format"}
    assert all((find_task(task).setting.answers.marker in reply) for reply in replies.values())


def test_a_text_task_for_training_has_plain_turns_and_no_images_column(export, generated):
    rows = export("climateviz_tt_dev", "--with-labels")
    claims = loaded("climateviz_tt_dev", generated).claims
    assert {tuple(row) for row in rows} == {("id", "messages")}
    assert [row["messages"][-1]["content"] for row in rows] == [claim.label for claim in claims]


def test_a_yamls_description_and_prefix_are_kept(export, tmp_path):
    text = "task: mine\ndescription: Be exact.\ngen_prefix: 'Label:'\ntest_split: dev"
    own_task(tmp_path, text, "climateviz/climateviz_tt")
    (row,) = export("mine", "--include_path", tmp_path, "--limit", 1, "--with-labels")
    system, _, answer = row["messages"]
    assert system == {"role": "system", "content": "Be exact."}
    assert answer["content"] in ("Label: support", "Label: refute", "Label: NEI")


def test_shrunk_images_are_written_beside_the_file(export, tmp_path):
    (row,) = export("climateviz_ct", "--limit", 1, options={"max_image_side": 64})
    assert Path(row["images"][0]).parent == tmp_path / "out/prompts_images"
    with Image.open(row["images"][0]) as image:
        assert max(image.size) == 64


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["climateviz_ct", "--with-labels"], {}, "test split"),
        (["chartcheck_test2", "--with-labels"], {}, "test split"),
        (["climateviz_ct_dev", "--with-labels"], {"evidence": "swapped"}, "another claim's"),
        (["climateviz"], {}, "one task at a time"),
        (["climateviz_ct", "--limit", 0], {}, "above 0"),
        (["sciclaimeval_val", "--num_fewshot", 1], {}, "zero-shot"),
    ],
)
def test_a_mistake_is_refused_and_nothing_is_written(export, arguments, options, message):
    assert message in export(*arguments, options=options, call=refusal)


def test_the_users_claims_are_exported_with_labels_and_never_overwritten(export, tmp_path):
    content = json.dumps({"claim": "A <image>.", "label": "true", "evidence": "B."}) + "\n"
    (file := tmp_path / "my.jsonl").write_text(content)
    (row,) = export("own_claims", "--with-labels", options={"claims": str(file)})
    assert row["messages"][0]["content"].endswith("Claim: A <image>.")
    given = json.dumps({"claimtasks_claims": str(file)})
    assert "own files" in refusal("export", "own_claims", "-o", file, "--metadata", given)
    assert file.read_text() == content
