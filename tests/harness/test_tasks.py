"""Every task end to end, and the harness's traps."""

import json
import logging
import os
from collections import Counter

import pytest
from chat_server import ChatServer, Raw, digest
from lm_eval.tasks import TaskManager
from support import (
    FAST_TRIPLETS,
    ROOT,
    Oracle,
    command,
    edit_csv,
    edit_json,
    evaluate,
    lm_eval_arguments,
    loaded,
    logged_run,
    metadata,
    read_csv,
)

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.locations import TASK_YAMLS
from lm_eval_claimtasks.tasks.catalog import tasks

SNAPSHOTS = ROOT / "tests/fixtures/prompts"
GENERATED = [n for n in tasks() if n.startswith(("climateviz", "sciclaimeval", "claimsynth"))]
TEST_CSV = "climateviz/ClimateViz_test.csv"
VAL_JSON = "sciclaimeval/data/dev_task1_release.json"


@pytest.fixture(scope="module")
def everything(generated, tmp_path_factory):
    output = tmp_path_factory.mktemp("everything")
    with ChatServer(Oracle(generated)) as server:
        names = ",".join(GENERATED)
        return logged_run(server, generated, names, output, options=FAST_TRIPLETS), server.seen


def test_each_task_is_named_after_its_file():
    assert {path.stem for path in TASK_YAMLS.glob("*/*.yaml")} == set(tasks())


@pytest.mark.parametrize("task", GENERATED)
@pytest.mark.slow
def test_each_claim_arrives_with_its_own_evidence(everything, task):
    row = everything[0]["results"][task]
    expected = 0 if "claim_only" in task else 1  # With no evidence the oracle has no answer.
    for metric in set(tasks()[task].metrics) & {"acc", "macro_f1", "pair_acc", "parse_rate"}:
        assert row[f"{metric},none"] == expected
        assert 0 <= row[f"{metric}_stderr,none"] < 0.1
    if "explain" in task:
        assert row["triplet_f1,none"] == row["rouge_l,none"] == row["triplet_parse_rate,none"] == 1
    assert not [key for key in row if "stderr_stderr" in key]
    assert ("custom: seed 1" if "claimsynth" in task else "generated data, not") in row["alias"]


@pytest.mark.slow
def test_nothing_that_leaks_a_label_reaches_a_prompt(everything, generated):
    prompts = "\n".join({seen.text.rpartition("Claim: ")[0] for seen in everything[1]})
    charts = read_csv(generated / TEST_CSV)
    papers = json.loads((generated / VAL_JSON).read_text())
    secrets = [row[key] for row in charts for key in ("classification_id", "title", "fact")]
    secrets += [row[key] for row in papers for key in ("claim_id", "evi_path", "operation")]
    assert [secret for secret in [*secrets, "<image>"] if secret in prompts] == []


@pytest.mark.slow
def test_replies_may_run_past_a_blank_line(everything):
    assert not any("stop" in seen.settings for seen in everything[1])
    assert min(seen.settings["max_tokens"] for seen in everything[1]) >= 512


@pytest.mark.parametrize(
    "name", [n for n in GENERATED if not n.endswith("_dev") and "_test" not in n]
)
def test_prompt_snapshots(name, generated):
    """A changed prompt needs a new task version. UPDATE_SNAPSHOTS=1 rewrites the files."""
    manager = TaskManager(include_defaults=False, metadata=metadata(generated, FAST_TRIPLETS))
    task = manager.load(name)["tasks"][name]
    docs = task.test_docs()
    fields = [
        field for field in ("claim", "caption", "table", "context") if any(d[field] for d in docs)
    ]
    doc = {
        **docs[0],
        **{field: field.upper() for field in fields},
        "facets": {"evidence": ["table"]},
    }
    text = f"version {task.VERSION}\n\n{task.doc_to_text(doc)}\n"
    snapshot = SNAPSHOTS / f"{name.replace('claimsynth', 'climateviz')}.txt"
    snapshot = SNAPSHOTS / "sciclaimeval_val.txt" if name == "claimsynth_pairs" else snapshot
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text)
    assert text == snapshot.read_text()


def stock_tasks(folder, image):
    folder.mkdir()
    (folder / "rows.jsonl").write_text('{"q": "stock question", "a": "x"}\n')
    (folder / "hooks.py").write_text(
        f"from PIL import Image\ndef image(doc):\n    return [Image.open({str(image)!r})]\n"
    )
    base = (
        f"dataset_path: json\ndataset_kwargs: {{data_files: {folder / 'rows.jsonl'}}}\n"
        "test_split: train\ndoc_to_target: a\nmetric_list: [{metric: exact_match}]\n"
        "generation_kwargs: {until: [], max_gen_toks: 2}\n"
    )
    (folder / "text.yaml").write_text(f"task: stock_text\ndoc_to_text: q\n{base}")
    (folder / "image.yaml").write_text(
        f"task: stock_image\ndoc_to_text: '<image> picture'\n{base}"
        "doc_to_image: !function hooks.image\n"
    )
    return folder


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.slow
def test_nobody_loses_an_image_beside_stock_tasks(server, generated, tmp_path, tiny_vlm, step):
    include = stock_tasks(tmp_path / "stock", next(generated.rglob("*.png")))
    names = ["stock_text", "climateviz_tt", "climateviz_ct", "stock_image"][::step]

    def manager():
        return TaskManager(None, include, False, metadata(generated) | {"api_key": "sk-secret"})

    secret = {"api_key": "sk-secret"}
    results = evaluate(server, generated, names, None, secret, limit=1, task_manager=manager())
    assert "sk-secret" not in json.dumps(results, default=str)
    kinds = ["stock question", "against the table", "chart above", "<image> picture"]
    assert [len(s.images) for kind in kinds for s in server.seen if kind in s.text] == [0, 0, 1, 1]
    local = {"model": "hf-multimodal", "model_args": f"pretrained={tiny_vlm}", "device": "cpu"}
    more = {"limit": 1, "task_manager": manager(), "gen_kwargs": "max_gen_toks=2"}
    assert set(evaluate(None, generated, names, **local, **more)["samples"]) == set(names)


@pytest.mark.slow
def test_a_users_include_path_wins(server, generated, tmp_path):
    (tmp_path / "mine.yaml").write_text(
        f"include: {TASK_YAMLS}/climateviz/climateviz_ct.yaml\n"
        "doc_to_text: '<image> My own prompt: {{claim}}'\n"
    )
    arguments = lm_eval_arguments(server, generated, "climateviz_ct")
    command(*arguments, "--include_path", tmp_path, "--limit", 1, cwd=tmp_path)
    assert server.seen[0].text.startswith("<img> My own prompt: ")


def test_a_prompt_without_a_place_for_its_image_is_refused(server, generated, tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text(f"include: {TASK_YAMLS}/climateviz/climateviz_ct.yaml\ndoc_to_text: claim\n")
    with pytest.raises(ClaimTasksError, match="must hold <image> 1 time"):
        evaluate(
            server,
            generated,
            "climateviz_ct",
            task_manager=TaskManager(None, tmp_path, False, metadata(generated)),
        )


@pytest.mark.parametrize("multiturn", [True, False])
def test_shots_carry_their_own_evidence(server, generated, multiturn):
    server.answer = oracle = Oracle(generated)
    results = evaluate(
        server, generated, "climateviz_ctt", num_fewshot=6, fewshot_as_multiturn=multiturn
    )
    assert results["results"]["climateviz_ctt"]["acc,none"] == 1
    assert len({tuple(seen.images[:-1]) for seen in server.seen}) == 1
    seen = server.seen[0]
    assert len(seen.turns) == (13 if multiturn else 1)
    assert set(seen.images[:-1]).isdisjoint(each.images[-1] for each in server.seen)
    labels = []
    for shot, image in zip(seen.text.split("<img>")[1:-1], seen.images[:-1], strict=True):
        claim, answer = shot.partition("Claim: ")[2].strip().split("\n")
        labels.append(answer.removeprefix("Answer: "))
        assert oracle.by_images[claim, (image,)][0] == labels[-1]
        assert any(table in shot and label == labels[-1] for table, label in oracle.by_text[claim])
    assert Counter(labels) == {"support": 2, "refute": 2, "NEI": 2}


def test_shots_follow_the_seed_and_explained_shots_show_the_format(server, generated):
    more = {"options": FAST_TRIPLETS, "num_fewshot": 2, "limit": 1}
    for seed in (1, 1, 2):
        evaluate(server, generated, "climateviz_ct_explain", fewshot_random_seed=seed, **more)
    first, again, other = (seen.text for seen in server.seen)
    assert first == again != other
    assert server.seen[0].turns[1][1].startswith('### JSON Extraction:\n{"title"')


def test_shots_never_come_from_an_evaluated_chart(server, data):
    (data / "climateviz/ClimateViz_dev.csv").write_bytes((data / TEST_CSV).read_bytes())
    with pytest.raises(ClaimTasksError, match="cannot have 3 shots"):
        evaluate(server, data, "climateviz_ct", num_fewshot=3, limit=1)
    with pytest.raises(ClaimTasksError, match="zero-shot"):
        evaluate(server, data, "sciclaimeval_val", num_fewshot=1)
    assert server.seen == []


def test_unsorted_samples_and_the_request_cache_score_the_right_claims(server, generated):
    server.answer = Oracle(generated)
    order = [claim.id for claim in loaded("sciclaimeval_val", generated).claims]
    for chosen in ([0, 1, 2], [7, 3, 5]):
        samples = {"sciclaimeval_val": chosen}
        results = evaluate(
            server, generated, "sciclaimeval_val", samples=samples, cache_requests=True
        )
        logged = results["samples"]["sciclaimeval_val"]
        assert [(s["doc_id"], s["doc"]["id"], s["acc"]) for s in logged] == [
            (n, order[n], 1) for n in chosen
        ]


def test_a_limit_keeps_pairs_together_and_is_marked(server, generated):
    claims = loaded("sciclaimeval_val", generated).claims
    assert all(a.pair == b.pair for a, b in zip(claims[::2], claims[1::2], strict=True))
    assert {claim.label for claim in claims[::2] if claim.pair} == {"Supported", "Refuted"}
    row = evaluate(server, generated, "sciclaimeval_val", limit=1)["results"]["sciclaimeval_val"]
    assert f"partial: 1 of {len(claims)} claims" in row["alias"]
    assert row["pair_acc,none"] == row["pair_acc_stderr,none"] == "N/A"


def test_an_image_counts_in_the_hash_the_signature_and_the_cache(server, data, tmp_path):
    def run():
        results = evaluate(server, data, "climateviz_ct", use_cache=str(tmp_path / "cache"))
        signature = results["configs"]["climateviz_ct"]["metadata"]["signature"]
        return [line["doc_hash"] for line in results["samples"]["climateviz_ct"]], signature

    first, again = run(), run()
    asked = len(server.seen)
    assert (first, asked) == (again, len(read_csv(data / TEST_CSV)))
    chart = loaded("climateviz_ct", data).claims[0].images[0]
    chart.write_bytes(next((data / "sciclaimeval").rglob("*.png")).read_bytes())
    changed = run()
    assert changed[0] != first[0] and changed[1] != first[1]
    assert {seen.images[0] for seen in server.seen[asked:]} == {digest(chart.read_bytes())}


def test_the_cache_keeps_halves_prompts_and_models_apart(server, data, tmp_path):
    server.answer = Oracle(data)

    def asked(**more):
        server.seen.clear()
        row = evaluate(server, data, "sciclaimeval_val", use_cache=str(tmp_path / "c"), **more)
        assert row["results"]["sciclaimeval_val"]["pair_acc,none"] == 1
        return len(server.seen)

    everything = asked()
    assert (asked(), asked(model_args={"model": "another"})) == (0, everything)
    edit_json(data / VAL_JSON, lambda rows: rows[0].update(caption="Changed"))
    assert asked() == 1


TRICKY = r"NA <image> {{ doc }} {0} {x \frac{1}{2} %s <end_of_utterance> $a_b$"


@pytest.mark.slow
def test_text_stays_text(server, data, tiny_vlm):
    cells = {"generated fact": TRICKY, "annotated_title": "None"}
    edit_csv(data / TEST_CSV, lambda rows: [row.update(cells) for row in rows])
    evaluate(server, data, "climateviz_ct,climateviz_tt", limit=1, system_instruction="An <image>")
    for seen in server.seen:
        assert (seen.claim, seen.turns[0]) == (TRICKY, ("system", "An <image>"))
        assert "Caption: None" in seen.text
    local = {"model": "hf-multimodal", "model_args": f"pretrained={tiny_vlm}", "device": "cpu"}
    results = evaluate(None, data, "climateviz_ct", limit=1, gen_kwargs="max_gen_toks=2", **local)
    prompt = results["samples"]["climateviz_ct"][0]["arguments"][0][0]
    assert prompt.count("<image>") == 1
    assert TRICKY not in prompt and TRICKY in prompt.replace("\u200b", "")


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({"apply_chat_template": False}, "--apply_chat_template"),
        ({"model": "local-completions", "model_args": {"tokenizer_backend": "none"}}, "local-chat"),
        ({"options": {"skip_mising": True}}, "Did you mean claimtasks_skip_missing"),
        ({"options": {"context_chars": "many"}}, "claimtasks_context_chars cannot be 'many'"),
        ({"options": {"skip_metrics": "acc"}}, "not triplet metrics"),
    ],
)
def test_a_wrong_command_says_what_to_change(server, generated, arguments, cure):
    with pytest.raises(ClaimTasksError, match=cure):
        evaluate(server, generated, "climateviz_ct", **arguments)
    assert server.seen == []


@pytest.mark.parametrize(
    ("task", "setting", "cure"),
    [
        ("climateviz_ct", "max_length=600", "do not fit"),
        ("sciclaimeval_val_evidence", "max_images=1", "would drop"),
    ],
)
@pytest.mark.slow
def test_a_local_model_refuses_rather_than_cuts(generated, tiny_vlm, task, setting, cure):
    local = {"model": "hf-multimodal", "model_args": f"pretrained={tiny_vlm},{setting}"}
    with pytest.raises(ClaimTasksError, match=cure):
        evaluate(None, generated, task, device="cpu", **local)


def test_text_tasks_run_on_a_model_without_images_or_chat(generated, caplog):
    names = "climateviz_tt,climateviz_claim_only,sciclaimeval_val_table_json"
    with caplog.at_level(logging.WARNING):
        results = evaluate(None, generated, names, model="dummy", apply_chat_template=False)
    assert {row["parse_rate,none"] for row in results["results"].values()} == {0}
    assert caplog.text.count("Low parse_rate") == 1


@pytest.mark.slow
def test_no_api_key_reaches_the_results_or_the_cache(server, generated, tmp_path):
    secrets = {"api_key": "sk-secret", "base_url": f"{server.url}/v1/chat?api-key=sk-secret2"}
    results = evaluate(server, generated, "climateviz_ct", model_args=secrets)
    assert "sk-secret" not in json.dumps(results, default=str)
    cache = "--use_cache", tmp_path / "cache"
    results = logged_run(server, generated, "climateviz_ct", tmp_path, *cache, model_args=secrets)
    assert results["config"]["model_args"]["model"] == "mock"
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*.*"))


def test_tags_and_the_group(server, generated):
    server.answer = Oracle(generated)
    rows = evaluate(server, generated, "climateviz,claimsynth", limit=2)["results"]
    assert set(rows) == {
        "climateviz_ct",
        "climateviz_ctt",
        "claimsynth_ct",
        "claimsynth_ctt",
        "claimsynth_pairs",
    }
    server.answer = lambda seen, right=server.answer: right(seen) if "<ans>" in seen.text else "?"
    row = evaluate(server, generated, "claimtasks")["groups"]["claimtasks"]
    assert row["acc,none"] == 0.5 and "partial or custom" in row["alias"]


def test_predict_only_logs_the_replies(server, generated):
    results = evaluate(server, generated, "climateviz_ct", predict_only=True, limit=1)
    assert results["samples"]["climateviz_ct"][0]["filtered_resps"] == ["support"]


@pytest.mark.slow
def test_claimsynth_draws_its_data_on_first_use(server, tmp_path):
    results = evaluate(server, tmp_path, "claimsynth_ct", options={"charts": 2, "seed": 9})
    assert results["results"]["claimsynth_ct"]["alias"].startswith("claimsynth_ct (custom: seed 9")
    assert len(server.seen) == 8 and not any(tmp_path.iterdir())


def test_each_folder_of_yamls_has_its_readme():
    folders = {path.parent for path in (ROOT / "task_yamls").glob("*/*.yaml")}
    for folder in folders:
        readme = (folder / "README.md").read_text()
        assert "## Version" in readme and "## Tasks" in readme


@pytest.mark.slow
def test_missing_data_is_found_before_a_local_model_is_loaded(data):
    (data / "climateviz/tables.csv").unlink()
    model = "--model", "hf-multimodal", "--model_args", "pretrained=never/loaded"
    env = {"CLAIMTASKS_DATA": str(data)}
    said = command("lm_eval", *model, "--tasks", "climateviz_ctt", env=env, status=1).stderr
    assert "have no table" in said and "Initializing" not in said and "Traceback" not in said


def test_a_reply_drawn_without_a_refused_default_is_not_one_that_chose_it(
    server, generated, tmp_path
):
    refusal = Raw({"error": {"message": "Unsupported value: 'temperature'"}}, 400)
    server.answer = lambda seen: refusal if "temperature" in seen.settings else "support"
    more = {"limit": 1, "use_cache": str(tmp_path / "cache")}
    (sample,) = evaluate(server, generated, "climateviz_ct", **more)["samples"]["climateviz_ct"]
    assert sample["arguments"][0][1]["temperature"] is None
    with pytest.raises(ClaimTasksError, match="temperature"):
        evaluate(server, generated, "climateviz_ct", gen_kwargs="temperature=0", **more)
