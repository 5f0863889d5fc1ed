"""All that came back is kept and counted, and the cache never answers for another run."""

import itertools
import json
import logging
from collections import Counter

from chat_server import ChatServer, Raw, completion
from support import (
    about,
    evaluate,
    own_task,
)

TASK = "climateviz_ct"
ASKED_ONCE = {"follow_up": False}


def in_turn(*replies):
    turns = itertools.cycle(replies)
    return lambda _: next(turns)


def tokens(results):
    usage = about(results, TASK)["usage"]
    return usage["prompt_tokens"], usage["completion_tokens"]


def warnings(caplog, run):
    caplog.clear()
    with caplog.at_level(logging.WARNING):
        results = run()
    return results, [r.message for r in caplog.records if r.name == "lm_eval.claimtasks"]


def test_a_replys_facts_are_the_same_from_the_cache(server, generated, tmp_path, caplog):
    whole = completion("support", usage=(100, 7), reasoning_content="It rises.")
    cut_off = completion("So the answer is support. Wait, let", "length", usage=(100, 512))
    server.answer = in_turn(*[whole] * 19, cut_off)

    def run():
        return evaluate(server, generated, TASK, limit=20, use_cache=str(tmp_path / "c"))

    (first, said), (again, said_again) = warnings(caplog, run), warnings(caplog, run)
    assert len(server.seen) == 20 and first["samples"] == again["samples"]
    assert said == said_again and len(said) == 1 and f"{TASK} 1 of 20" in said[0]
    assert again["results"][TASK]["cut_off_rate,none"] == 0.05
    assert tokens(again) == (2000, 645)
    facts = [(s["finish_reason"], s["reasoning"], s["prediction"]) for s in again["samples"][TASK]]
    assert Counter(facts) == {("stop", "It rises.", "support"): 19, ("length", None, None): 1}


def test_what_a_backend_does_not_say_is_null(server, generated):
    server.answer = lambda _: completion("support", None)
    results = evaluate(server, generated, TASK, limit=1)
    (line,) = results["samples"][TASK]
    assert (line["finish_reason"], line["usage"], line["reasoning"]) == (None, None, None)
    assert results["results"][TASK]["cut_off_rate,none"] == "N/A"
    assert tokens(results) == (None, None)


def test_reasoning_is_no_answer_unless_the_whole_reply_was_filed_there(server, generated):
    server.answer = in_turn(
        completion(None, reasoning="Hmm, it differs.\n<ans>Refuted</ans>"),
        completion(None, reasoning="Perhaps the claim is supported."),
        completion(None, "length", reasoning="<ans>Refuted</ans>"),
        completion("Hm.</t> <ans>Supported</ans>"),
        completion("<ans>Supported</ans>, or", "length"),
    )
    task, marked = "sciclaimeval_val", {"think_end_token": "</t>"}
    lines = evaluate(server, generated, task, ASKED_ONCE, marked, limit=5)["samples"][task]
    assert sorted((line["reasoning"], line["prediction"]) for line in lines) == [
        ("<ans>Refuted</ans>", None),
        ("<ans>Supported</ans>, or", None),
        ("Hm.", "Supported"),
        ("Hmm, it differs.\n<ans>Refuted</ans>", "Refuted"),
        ("Perhaps the claim is supported.", None),
    ]


def test_tokens_that_are_billed_in_the_total_alone_are_counted(server, generated):
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 61}
    server.answer = lambda _: Raw(completion("support").body | {"usage": usage})
    assert tokens(evaluate(server, generated, TASK, limit=1)) == (10, 51)


def test_two_servers_share_no_reply_unless_the_user_says_they_are_one(
    server, generated, tmp_path, caplog
):
    def run(where, **options):
        return evaluate(where, generated, TASK, options, limit=4, use_cache=str(tmp_path / "c"))

    run(server)
    with ChatServer(lambda _: "refute") as other, ChatServer() as moved:
        results, (said,) = warnings(caplog, lambda: run(other))
        assert {line["prediction"] for line in results["samples"][TASK]} == {"refute"}
        assert "claimtasks_model_id" in said and server.url in said
        offered = json.loads(said.rpartition("--metadata")[2].strip(" '"))
        run(moved, model_id=offered["claimtasks_model_id"])
        assert moved.seen == []
        run(other, model_id="mine")
        run(moved, model_id="mine")
        assert (len(other.seen), moved.seen) == (8, [])


def test_a_header_that_chooses_the_deployment_is_part_of_the_model(server, generated, tmp_path):
    for deployment, key in (("blue", "a"), ("blue", "b"), ("green", "a")):
        header = {"deployment": deployment, "Authorization": key}
        arguments = {"model": "mock", "base_url": server.url, "header": header}
        evaluate(None, generated, TASK, None, arguments, limit=1, use_cache=str(tmp_path / "c"))
    assert len(server.seen) == 2


def test_a_sampled_run_resumes_with_its_seed_and_asks_again_with_another(
    server, generated, tmp_path
):
    def seeds(gen_kwargs="", **more):
        server.seen.clear()
        more |= {"gen_kwargs": f"temperature=0.7,{gen_kwargs}", "use_cache": str(tmp_path / "c")}
        evaluate(server, generated, TASK, limit=1, **more)
        return [seen.settings.get("seed") for seen in server.seen]

    assert (seeds(), seeds(), seeds("do_sample=True")) == ([1234], [], [])
    assert (seeds("seed=1"), seeds(model_args={"seed": 2})) == ([1], [2])
    assert (seeds(random_seed=3, torch_random_seed=3), seeds("seed=3")) == ([3], [])
    assert [seeds("seed=None", random_seed=n) for n in (4, 4, 5)] == [[None], [], [None]]


def test_each_repeat_is_its_own_draw_and_the_labels_vote(server, generated, tmp_path):
    votes = ["NEI", "refute", "?", "**Refute.**", "?", "support", "refute", "?", "?", "?"]
    server.answer = in_turn(*(completion(vote, usage=(10, 1)) for vote in votes))
    task = own_task(tmp_path, "repeats: 5")
    more = {"gen_kwargs": "temperature=1", "limit": 2, "use_cache": str(tmp_path / "c")}
    first, again = (evaluate(server, generated, task, ASKED_ONCE, **more) for _ in range(2))
    assert len(server.seen) == 10 and len({s.settings["seed"] for s in server.seen}) == 5
    assert first["samples"] == again["samples"]
    won, tied = first["samples"][TASK]
    assert (won["prediction"], won["filtered_resps"], tied["prediction"]) == (
        *("refute", ["refute"]),
        None,
    )
    assert [draw["text"] for draw in won["draws"]] == votes[:5]
    assert about(first, TASK)["usage"]["prompt_tokens"] == 100
    assert "vote of 5" in about(first, TASK)["choices"]


def test_each_filter_has_its_own_scores_and_none_revives_a_cut_off_reply(
    server, generated, tmp_path
):
    pattern = "{name: %s, filter: [{function: regex, regex_pattern: '%s=(\\w+)'}]}"
    task = own_task(tmp_path, f"filter_list: [{pattern % ('a', 'a')}, {pattern % ('b', 'b')}]")
    server.answer = lambda _: "a=support b=nothing"
    results = evaluate(server, generated, task, limit=2)
    row = results["results"][TASK]
    assert (row["parse_rate,a"], row["parse_rate,b"]) == (1, 0)
    lines = [(s["filter"], s["prediction"], s["parse_rate"]) for s in results["samples"][TASK]]
    assert lines == [("a", "support", 1)] * 2 + [("b", None, 0)] * 2
    server.answer = lambda _: completion("So the answer is SUPPORT. Wait", "length")
    task = own_task(tmp_path, "filter_list: [{name: low, filter: [{function: lowercase}]}]")
    assert evaluate(server, generated, task, limit=1)["results"][TASK]["parse_rate,low"] == 0


def test_weights_and_biases_can_log_the_samples(server, generated):
    from lm_eval.loggers import WandbLogger

    results = evaluate(server, generated, "sciclaimeval_val", limit=2)
    lines, config = results["samples"]["sciclaimeval_val"], results["configs"]["sciclaimeval_val"]
    table = WandbLogger._generate_dataset(None, lines, config)
    assert list(table["acc"]) == [line["acc"] for line in lines]
