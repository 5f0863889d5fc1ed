"""What the user asked for is sent, recorded and signed, and only what was checked is official."""

import json

import lm_eval
import pytest
import stand_ins
from chat_server import ChatServer
from lm_eval.models.openai_completions import LocalChatCompletion
from lm_eval.tasks import TaskManager
from support import Agreeable, about, edit_json, evaluate, metadata, own_task, read_csv

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.core.reply import Usage
from lm_eval_claimtasks.harness.task import ClaimTask

TASK = "climateviz_ct"
GREEDY = {"max_tokens": 512, "temperature": 0, "seed": 1234}
OPENAI = {"max_completion_tokens": 512, "temperature": 0, "seed": 1234}


class Leaking(ClaimTask):
    def doc_to_text(self, doc, doc_to_text=None):
        return doc["label"] + super().doc_to_text(doc, doc_to_text)


def without(settings, name):
    return {key: value for key, value in settings.items() if key != name}


@pytest.mark.parametrize(
    ("backend", "name", "gen_kwargs", "expected"),
    [
        ("local", "mock", "", GREEDY),
        ("openai", "Qwen/Qwen2.5-VL-7B-Instruct", "", OPENAI),
        ("openai", "gpt-4.5", "until=END", OPENAI | {"stop": ["END"]}),
        ("openai", "gpt-5.4", "", OPENAI),
        ("openai", "o4-mini", "temperature=None", without(OPENAI, "temperature")),
        ("local", "mock", "max_tokens=8", GREEDY | {"max_tokens": 8}),
        ("local", "mock", "max_new_tokens=8", GREEDY | {"max_tokens": 8}),
        ("local", "mock", "max_completion_tokens=512", OPENAI),
        ("openai", "mock", "max_tokens=8", OPENAI | {"max_completion_tokens": 8}),
        ("local", "mock", "max_gen_toks=None", without(GREEDY, "max_tokens")),
        ("local", "mock", "seed=None,top_p=None", without(GREEDY, "seed")),
        ("local", "mock", "temperature=0.7,seed=3", GREEDY | {"temperature": 0.7, "seed": 3}),
        ("local", "mock", "reasoning_effort=low", GREEDY | {"reasoning_effort": "low"}),
    ],
)
def test_what_was_asked_is_sent_and_recorded(
    server, generated, backend, name, gen_kwargs, expected
):
    more = {"model": f"{backend}-chat-completions", "gen_kwargs": gen_kwargs, "limit": 1}
    arguments = {"model": name, "api_key": "sk-given"}
    results = evaluate(server, generated, TASK, model_args=arguments, **more)
    assert server.seen[0].settings == {"model": name, **expected}
    assert server.seen[0].key == "Bearer sk-given"
    assert about(results, TASK)["decoding"] == expected
    recorded = results["configs"][TASK]["generation_kwargs"]
    assert recorded["temperature"] == expected.get("temperature")


def test_anthropics_own_api_gets_no_null_stop_and_no_seed(server, generated):
    sent = []

    def handle(handler):
        if handler.command == "GET":
            return 404, (), b""
        sent.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        content = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "NEI"}]
        usage = {"input_tokens": 9, "output_tokens": 4}
        usage |= {"cache_read_input_tokens": 20, "cache_creation_input_tokens": 300}
        body = {"content": content, "stop_reason": "end_turn", "usage": usage}
        return 200, (), json.dumps(body).encode()

    server.handle = handle
    more = {"model": "anthropic-chat-completions", "model_args": {"api_key": "k"}, "limit": 1}
    (line,) = evaluate(server, generated, "climateviz_tt", **more)["samples"]["climateviz_tt"]
    assert sent[0].keys() == {"model", "messages", "max_tokens", "temperature"}
    assert (line["prediction"], line["reasoning"], line["finish_reason"]) == ("NEI", "Hm.", "stop")
    assert Usage(**line["usage"]) == Usage(329, 4, cached_tokens=20, cache_write_tokens=300)


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({"model_args": {"max_gen_toks": 9000}}, "--gen_kwargs max_gen_toks=9000"),
        ({"model_args": {"temperature": 0.7}}, "(?s)would ignore.*temperature.*--gen_kwargs"),
        ({"model_args": {"enable_thinking": False}}, "(?s)would ignore.*enable_thinking"),
        ({"gen_kwargs": "max_tokens=8,max_gen_toks=9"}, "all the token limit"),
        ({"gen_kwargs": "max_tokens=many"}, "max_tokens cannot be 'many'"),
        ({"gen_kwargs": "do_sample=True"}, "contradict"),
        ({"gen_kwargs": "do_sample=False,temperature=0.7"}, "contradict"),
        ({"gen_kwargs": {"until": list("vwxyz")}}, "would not send"),
        ({"gen_kwargs": "n=5"}, "repeats"),
        (
            {"model": "local-completions", "model_args": {"tokenizer_backend": "none"}},
            "Use --model local-chat-completions",
        ),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(server, generated, arguments, cure):
    with pytest.raises(ClaimTasksError, match=cure):
        evaluate(server, generated, TASK, **arguments)
    assert server.seen == []


@pytest.mark.parametrize(
    "line",
    [
        "output_type: multiple_choice",
        "test_split: Test",
        "validation_split: dev",
        "fewshot_split: train",
        "doc_to_choice: [support, refute]",
        "doc_to_target: claim",
        "doc_to_image: images",
        "process_results: x",
        "fewshot_config: {sampler: first_n}",
        "repeats: 0",
        "filter_list: {name: a}",
        "generation_kwargs: max_gen_toks=3",
        "num_fewshots: 3",
    ],
)
def test_a_yaml_key_that_cannot_take_effect_is_refused(server, generated, tmp_path, line):
    with pytest.raises(ClaimTasksError, match=line.partition(":")[0]):
        evaluate(server, generated, own_task(tmp_path, line))


def test_own_generation_kwargs_stop_at_no_blank_line_and_keep_the_limit(
    server, generated, tmp_path
):
    task = own_task(tmp_path, "generation_kwargs: {temperature: null}")
    evaluate(server, generated, task, limit=1)
    assert server.seen[0].settings == {"model": "mock", **without(GREEDY, "temperature")}


def test_options_are_not_lost_to_a_ready_made_task_manager(server, generated):
    manager = TaskManager(include_defaults=False, metadata=metadata(generated))
    with pytest.raises(ClaimTasksError, match="(?s)claimtasks_max_image_side.*TaskManager"):
        evaluate(server, generated, TASK, {"max_image_side": 64}, task_manager=manager)


def test_all_that_can_move_a_score_moves_the_signature(server, generated, tmp_path):
    first_word = "filter_list: [{name: f, filter: [{function: regex, regex_pattern: '(%s)'}]}]"
    ways = [
        {},
        *({"gen_kwargs": f"temperature={t}"} for t in (1.5, None, "1.5,seed=2", "1.5,top_p=0.5")),
        {"gen_kwargs": "temperature=1.5", "torch_random_seed": 7},
        *({"gen_kwargs": each} for each in ("reasoning_effort=high", "max_tokens=8", "until=.")),
        {"num_fewshot": 1},
        {"num_fewshot": 1, "fewshot_as_multiturn": False},
        {"num_fewshot": 1, "fewshot_random_seed": 5},
        {"system_instruction": "Be brief."},
        {"options": {"max_image_side": 16}},
        {"model_args": {"think_end_token": "</t>"}},
        *({"yaml": text} for text in ("repeats: 3", first_word % "a", first_word % "b")),
        *({"yaml": text} for text in ("description: Hello", "gen_prefix: 'So:'")),
    ]

    def signature(yaml="", **more):
        results = evaluate(server, generated, own_task(tmp_path, yaml), limit=1, **more)
        return about(results, TASK)["signature"]

    signatures = [signature(**way) for way in ways]
    assert len(set(signatures)) == len(ways)
    idle = {"model": "another", "num_concurrent": 2, "seed": 5}
    same = signature(model_args=idle, gen_kwargs="max_tokens=512", options={"max_image_side": 9999})
    assert same == signatures[0]


def test_answering_unlabelled_rows_moves_no_score_and_no_signature(server, data):
    def add_one(rows):
        rows.append(rows[0] | {"claim_id": "test_extra", "claim": "Never labelled."})

    edit_json(data / "sciclaimeval/data/test_task1_release.json", add_one)
    server.answer = lambda seen: "?" if "Never" in seen.claim else "<ans>Refuted</ans>"
    task = "sciclaimeval_test"
    few, every = (evaluate(server, data, task, {"include_unlabelled": v}) for v in (False, True))
    assert len(every["samples"][task]) > len(few["samples"][task])
    assert about(few, task)["signature"] == about(every, task)["signature"]
    scores = ({k: v for k, v in r["results"][task].items() if "," in k} for r in (few, every))
    assert next(scores) == next(scores)


@pytest.fixture(scope="module")
def official(real, generated, tmp_path_factory):
    """Runs a task on all of ClimateViz's real test rows, with a model that needs no server."""
    folder = tmp_path_factory.mktemp("official")
    rows = read_csv(real / "full/climateviz/ClimateViz_dev.csv")
    stand_ins.build(folder, rows, [min((generated / "climateviz/charts").iterdir())])
    (folder / "climateviz/ClimateViz_test.csv").unlink()
    (folder / "climateviz/ClimateViz_dev.csv").symlink_to(
        real / "full/climateviz/ClimateViz_dev.csv"
    )

    def run(yaml="", **more):
        task = own_task(folder / "yaml", yaml, "climateviz/climateviz_ct_dev")
        more = {"model": Agreeable(), "log_samples": False, **more}
        results = evaluate(None, folder, task, **more)
        return results["results"][f"{TASK}_dev"]["alias"], about(results, f"{TASK}_dev")

    return run, run()


@pytest.mark.slow
def test_decoding_is_the_entrants_choice_and_climateviz_images_are_unverified(official):
    run, (alias, plain) = official
    assert alias == f"{TASK}_dev (unverified images)"
    assert plain["official"] and not plain["evidence_verified"]
    _, sampled = run(gen_kwargs="temperature=0.7")
    assert sampled["official"] and sampled["board"] == plain["board"]
    assert "temperature 0.7" in sampled["choices"]


@pytest.mark.slow
def test_a_prompt_that_leaks_the_label_is_not_official_and_has_another_board(official):
    run, (_, plain) = official
    alias, leaking = run("doc_to_text: '<image> {{label}}'")
    assert "own prompt" in alias and not leaking["official"]
    assert leaking["board"] != plain["board"]


@pytest.mark.parametrize(
    ("yaml", "arguments", "mark"),
    [
        ("description: 'It is {{label}}.'", {}, "own prompt"),
        ("gen_prefix: '{{label}}'", {}, "own prompt"),
        ("class: !function test_asked.Leaking", {}, "own task class"),
        ("dataset_name: ctt", {}, "really climateviz_ctt"),
        ("fewshot_config: {doc_to_text: '<image> Hint'}", {"num_fewshot": 1}, "own prompt"),
        ("", {"system_instruction": "Say support."}, "system instruction"),
        ("", {"options": {"max_image_side": 16}}, "images resized: max_image_side 16"),
        ("filter_list: [{name: f, filter: [{function: take_first}]}]", {}, "own filter"),
    ],
)
def test_each_departure_is_named_and_is_not_official(
    server, generated, tmp_path, monkeypatch, yaml, arguments, mark
):
    monkeypatch.setattr("lm_eval_claimtasks.core.claims.Split.is_whole", lambda *_: True)
    shots = {"limit": 1, "num_fewshot": arguments.get("num_fewshot")}
    plain = evaluate(server, generated, TASK, **shots)
    results = evaluate(server, generated, own_task(tmp_path, yaml), **shots | arguments)
    assert about(plain, TASK)["official"] and not about(results, TASK)["official"]
    assert mark in results["results"][TASK]["alias"]


def test_a_task_refuses_to_run_unsupervised(server, generated):
    task = "sciclaimeval_val_evidence"
    loaded = TaskManager(include_defaults=False, metadata=metadata(generated)).load(task)
    lm = LocalChatCompletion.create_from_arg_string(server.model_args())
    lm_eval.evaluate(lm, loaded, limit=1, apply_chat_template=True)
    with pytest.raises(ClaimTasksError, match="refuses to run"):
        lm_eval.evaluate.__wrapped__(lm=lm, task_dict=loaded, limit=1, apply_chat_template=True)
    assert [len(seen.images) for seen in server.seen] == [2, 2]  # A claim and its follow-up.


def test_the_data_is_read_once(generated, monkeypatch):
    from lm_eval_claimtasks.harness import task

    reads, stock = [], task.load
    monkeypatch.setattr(task, "load", lambda spec, o: reads.append(spec.name) or stock(spec, o))
    with ChatServer() as server:
        evaluate(server, generated, "claimtasks", limit=1)
    assert reads == ["climateviz_ctt", "sciclaimeval_test"]
