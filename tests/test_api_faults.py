"""A failed request is never scored as the model's mistake, and no finished reply is lost."""

import itertools
import logging
import re
import subprocess
import threading
import time

import pytest
from chat_server import Raw, completion
from support import BIN, Oracle, command, evaluate, lm_eval_arguments

from lm_eval_claimtasks.errors import ClaimTasksError

TASK = "climateviz_ct"
FAULTS = {
    "HTTP 429": lambda _: Raw({}, 429, (("Retry-After", 0),)),
    "HTTP 500": lambda _: Raw({"error": "key sk-secret"}, 500, (("Retry-After", 0),)),
    "Timeout": lambda _: time.sleep(1.3),
    "null or filtered": lambda _: completion(None),
    "finish_reason content_filter": lambda _: completion("", "content_filter"),
    "holds no reply": lambda _: Raw({"error": "overloaded"}),
    "is over 4,000,000": lambda _: "x" * 4_000_001,
}


def failing(fault, when, otherwise):
    turns = itertools.count()
    return lambda seen: fault(seen) if when(next(turns)) else otherwise(seen)


@pytest.mark.parametrize("cause", FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_stops_the_run(
    server, generated, cause, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.answer = failing(FAULTS[cause], lambda turn: turn == 1, Oracle(generated))
    results = evaluate(server, generated, TASK, limit=3, model_args={"timeout": 1})
    assert (results["results"][TASK]["acc,none"], len(server.seen)) == (1, 4)
    server.answer = FAULTS[cause]
    with pytest.raises(ClaimTasksError, match=cause) as raised:
        evaluate(server, generated, TASK, model_args={"timeout": 1, "max_retries": 1})
    assert "sk-secret" not in str(raised.value)


def test_a_refused_key_is_not_tried_again(server, generated):
    server.answer = lambda _: Raw({"error": "no such key"}, 401)
    with pytest.raises(ClaimTasksError, match="HTTP 401 .*no such key"):
        evaluate(server, generated, TASK)
    assert len(server.seen) == 1


def test_failures_count_as_wrong_only_on_request_and_are_asked_again(server, generated, tmp_path):
    server.answer = failing(lambda _: Raw({}, 400), lambda turn: turn == 0, Oracle(generated))
    more = {
        "options": {"count_failed_as_wrong": True},
        "use_cache": str(tmp_path / "c"),
        "limit": 4,
    }
    row = evaluate(server, generated, TASK, **more)["results"][TASK]
    assert row["acc,none"] == 0.75 and "1 failed requests scored as wrong" in row["alias"]
    assert evaluate(server, generated, TASK, **more)["results"][TASK]["acc,none"] == 1
    assert len(server.seen) == 5


def test_replies_are_rescued_from_a_failed_run_that_had_no_cache(server, generated):
    server.answer = failing(lambda _: Raw({}, 400), lambda turn: turn == 5, Oracle(generated))
    arguments = lm_eval_arguments(server, generated, TASK, model_args={"model": "rescued"})
    stopped = command(*arguments, "--limit", 8, status=1).stderr
    assert "Traceback" not in stopped
    command(*arguments, "--limit", 8, *re.search(r"--use_cache \S+", stopped)[0].split())
    assert len(server.seen) == 8 + 1


@pytest.mark.parametrize("concurrent", [1, 3])
def test_after_a_kill_only_requests_in_flight_are_repeated(server, generated, tmp_path, concurrent):
    killed = threading.Event()
    server.answer = failing(lambda _: killed.wait(60), lambda turn: turn >= 7, Oracle(generated))
    arguments = lm_eval_arguments(
        server, generated, TASK, model_args={"num_concurrent": concurrent}
    )
    arguments += ["--use_cache", str(tmp_path / "cache"), "--limit", "20"]
    with subprocess.Popen([BIN / arguments[0], *arguments[1:]], stderr=subprocess.DEVNULL) as run:
        while len(server.seen) < 7 + concurrent and run.poll() is None:
            time.sleep(0.02)
        run.kill()
    killed.set()
    server.answer = Oracle(generated)
    assert re.search(r"acc *\|↑ *\| *1\|", command(*arguments).stdout)
    assert len(server.seen) == 20 + concurrent


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (completion("Let me look at the", "length"), "cut off at the token limit"),
        (completion(None, "length"), "cut off at the token limit"),
        (completion("<think>It may support"), "cut off at the token limit"),
        (completion("A line chart."), "answer format"),
    ],
)
def test_a_low_parse_rate_gets_one_warning_with_its_cause(server, generated, caplog, reply, advice):
    server.answer = lambda _: reply
    with caplog.at_level(logging.WARNING):
        evaluate(server, generated, "climateviz_ct,climateviz_tt", limit=3)
    (warning,) = [line for line in caplog.messages if "parse_rate" in line]
    assert advice in warning and "--gen_kwargs max_gen_toks" in warning


def test_odd_but_valid_replies_are_kept(server, generated):
    replies = iter([[{"type": "text", "text": "NEI"}], "NEI \ud83d", ""])
    server.answer = lambda _: completion(next(replies))
    samples = evaluate(server, generated, TASK, limit=3)["samples"][TASK]
    assert [sample["filtered_resps"][0] for sample in samples] == ["NEI", "NEI ?", ""]


def test_the_openai_backend_sends_both_images(server, generated, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    server.answer = Oracle(generated)
    task = "sciclaimeval_val_evidence"
    row = evaluate(server, generated, task, model="openai-chat-completions")["results"][task]
    assert row["acc,none"] == 1 and 0 < row["first_image_rate,none"] < 1


def test_a_null_from_a_completions_server_is_not_scored(server, generated):
    server.handle = lambda handler: (
        handler.rfile.read(int(handler.headers["Content-Length"]))
        and (200, (), b'{"choices": [{"index": 0, "text": null}]}')
    )
    plain = {"model": "local-completions", "model_args": {"tokenizer_backend": "none"}}
    with pytest.raises(ClaimTasksError, match="null in place of a reply"):
        evaluate(server, generated, "climateviz_tt", apply_chat_template=False, **plain)
