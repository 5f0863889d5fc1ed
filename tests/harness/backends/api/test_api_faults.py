"""A failed request is waited out or explained, and never scored as the model's mistake."""

import itertools
import logging
import random
import socket
import threading
import time
from email.utils import formatdate

import pytest
from chat_server import ChatServer, Raw, completion, event_stream
from support import Oracle, evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backends.api.sender import Sender

pytestmark = pytest.mark.usefixtures("clock")
TASK = "climateviz_ct"
TOLERANT = {"count_failed_as_wrong": True}
FAULTS = {
    "HTTP 429": lambda _: Raw({}, 429),
    "HTTP 500": lambda _: Raw({"error": "key sk-secret"}, 500),
    "HTTP 502 .*upstream": lambda _: Raw({"error": {"code": 502, "message": "upstream"}}),
    "Raise `timeout`": lambda _: time.sleep(1.3),
    "null or filtered": lambda _: completion(None),
    "finish_reason content_filter": lambda _: completion("", "content_filter"),
    "holds no reply.*overloaded": lambda _: Raw({"error": "overloaded"}),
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


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_ten_minute_outage_is_outlasted_and_an_endless_one_is_not(
    server, generated, clock, caplog, status
):
    right, down = Oracle(generated), Raw({"error": "back soon"}, status)
    server.answer = lambda seen: down if sum(clock) < 600 else right(seen)
    assert evaluate(server, generated, TASK, limit=1)["results"][TASK]["acc,none"] == 1
    assert "back soon" in caplog.text and "Waiting" in caplog.text
    server.answer = lambda _: down
    with pytest.raises(ClaimTasksError, match="back soon"):
        evaluate(server, generated, TASK, TOLERANT, limit=1)


def test_a_server_that_restarts_is_waited_for_and_a_wrong_address_is_not(
    generated, clock, monkeypatch
):
    def die(_seen):
        first.__exit__()
        return "NEI"

    def restart(*_, **__):
        later.append(ChatServer(port=int(first.url.rpartition(":")[2])))

    first, later = ChatServer(die), []
    with monkeypatch.context() as patch:
        patch.setattr(Sender, "_wait", restart)
        evaluate(first, generated, TASK, limit=3)
    with later[0]:
        assert len(later[0].seen) == 2
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = {"base_url": f"http://127.0.0.1:{closed.getsockname()[1]}/v1/chat/completions"}
        with pytest.raises(ClaimTasksError, match="Check `base_url`"):
            evaluate(first, generated, TASK, TOLERANT, address)
    assert clock == []


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (lambda: ("Retry-After", "7.5"), 7.5),
        (lambda: ("retry-after-ms", "300"), 0.3),
        (lambda: ("Retry-After", formatdate(time.time() + 600, usegmt=True)), 600),
    ],
)
def test_the_servers_own_wait_is_kept(server, generated, clock, header, seconds):
    server.answer = failing(lambda _: Raw({}, 429, (header(),)), lambda n: n == 0, lambda _: "NEI")
    evaluate(server, generated, TASK, limit=1)
    assert clock == [pytest.approx(seconds, rel=0.02)]


@pytest.mark.parametrize(
    ("status", "words", "cure"),
    [
        (401, "no such key", "API key"),
        (404, "no such model", "Check `model`"),
        (429, "insufficient_quota", "out of credit"),
        (400, "You have reached your specified API usage limits", "spend limit"),
        (429, "enforced_spend_limit_reached", "spend limit"),
        (400, "maximum context length is 4096", "longer context"),
        (400, "max_tokens cannot be greater than max_model_len", "longer context"),
        (400, "image exceeds 5 MB", "max_image_side"),
        (400, "something else", "as it stands"),
    ],
)
def test_a_lasting_error_comes_at_once_with_the_servers_words_and_its_cure(
    server, generated, status, words, cure
):
    server.answer = lambda _: Raw({"error": {"message": words}}, status)
    with pytest.raises(ClaimTasksError, match=f"(?s)HTTP {status} .*{words}.*{cure}") as raised:
        evaluate(server, generated, TASK)
    assert len(server.seen) == 1 and "retr" not in str(raised.value)


def test_a_spend_limit_stops_a_tolerant_run(server, generated):
    spent = Raw({"error": {"message": "You have reached your specified API usage limits."}}, 400)
    server.answer = failing(lambda _: spent, lambda turn: turn > 1, lambda _: "NEI")
    with pytest.raises(ClaimTasksError, match="spend limit"):
        evaluate(server, generated, TASK, TOLERANT, limit=6)
    assert len(server.seen) == 3


def beside(fields=(), in_choice=()):
    (choice,) = completion("").body["choices"]
    return Raw({"choices": [choice | dict(in_choice)], **dict(fields)})


NOT_REPLIES = [
    Raw({"detail": "Rate limit exceeded"}),
    Raw({"message": "Internal error"}),
    Raw({"choices": []}),
    Raw([]),
    beside({"error": {"message": "upstream failed"}}),
    beside(in_choice={"error": {"message": "upstream failed"}}),
    beside(in_choice={"provider_specific_fields": {"native_finish_reason": "error"}}),  # litellm
    completion("", "SAFETY"),
    completion("refute", "RECITATION"),
    completion("", "content_filter: PROHIBITED_CONTENT"),
    completion("refute", "insufficient_system_resource"),
    completion("refute", "a_reason_of_next_year"),
    completion("", None),
    completion("refute", None),  # From a server that has given finish reasons.
    event_stream({"choices": [{"delta": {"content": "refute"}}]}),
    event_stream({"choices": [{"delta": {"content": "refute"}}]}, {"error": "upstream failed"}),
]


def test_only_a_finished_reply_is_scored_or_cached(server, generated, tmp_path):
    """Every second response is one of the faults, until each has been given."""
    faults, turns, right = list(NOT_REPLIES), itertools.count(), Oracle(generated)
    server.answer = lambda seen: faults.pop() if next(turns) % 2 and faults else right(seen)
    more = {"options": {"follow_up": False}, "use_cache": str(tmp_path / "c"), "limit": 20}
    for _ in range(2):
        assert evaluate(server, generated, TASK, **more)["results"][TASK]["acc,none"] == 1
        assert len(server.seen) == 20 + len(NOT_REPLIES)


def test_a_reply_that_reaches_the_limit_is_cut_off_whatever_the_server_says(server, generated):
    counts = iter([511, 512])
    server.answer = lambda _: completion("NEI", "stop", (100, next(counts)))
    samples = evaluate(server, generated, TASK, {"follow_up": False}, limit=2)["samples"][TASK]
    assert [sample["finish_reason"] for sample in samples] == ["stop", "length"]


def test_random_500s_are_not_blamed_on_a_claim(server, generated):
    dice = random.Random(1)
    server.answer = lambda _: Raw({}, 500) if dice.random() < 0.6 else "NEI"
    results = evaluate(server, generated, TASK, model_args={"num_concurrent": 4})
    assert results["results"][TASK]["parse_rate,none"] == 1


def test_replies_in_flight_do_not_make_an_outage_the_fault_of_a_claim(server, generated, clock):
    def slow(_seen):
        time.sleep(0.05)
        return "NEI"

    def down(_seen):
        return Raw({}, 500) if len(clock) < 8 * 8 else "NEI"

    server.answer = failing(slow, lambda turn: turn < 3, down)
    results = evaluate(server, generated, TASK, model_args={"num_concurrent": 4})
    assert results["results"][TASK]["parse_rate,none"] == 1


@pytest.mark.parametrize("fault", [Raw({}, 403), Raw({"error": "API key not valid"}, 400)])
def test_a_key_that_dies_is_not_scored(server, generated, fault):
    server.answer = failing(lambda _: fault, lambda turn: turn > 0, lambda _: "NEI")
    with pytest.raises(ClaimTasksError, match="Check the API key"):
        evaluate(server, generated, TASK, TOLERANT, limit=3)


def test_a_long_row_of_failures_stops_a_tolerant_run(server, generated):
    server.answer = failing(lambda _: Raw({}, 400), lambda turn: turn > 0, lambda _: "NEI")
    with pytest.raises(ClaimTasksError, match="51 requests in a row failed"):
        evaluate(server, generated, f"{TASK},climateviz_ctt,climateviz_tt", TOLERANT)


def test_a_claim_that_breaks_the_server_is_not_taken_for_an_outage(server, generated, clock):
    lock, broken = threading.Lock(), []

    def answer(seen):
        with lock:
            broken.extend([] if broken else [(seen.text, seen.images)])
        return Raw({}, 500) if (seen.text, seen.images) in broken else "NEI"

    server.answer = answer
    row = evaluate(server, generated, TASK, TOLERANT, limit=6)["results"][TASK]
    assert "1 failed requests" in row["alias"] and sum(clock) < 300


@pytest.mark.parametrize("tasks", [TASK, f"{TASK},climateviz_tt"])
def test_a_task_in_which_everything_fails_has_no_score(server, generated, tasks):
    server.answer = lambda seen: Raw({"error": "no vision"}, 400) if seen.images else "NEI"
    with pytest.raises(ClaimTasksError, match=f"Every request of {TASK} failed.*no vision"):
        evaluate(server, generated, tasks, TOLERANT, limit=4)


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


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (completion("Let me look at the", "length"), "cut off at the token limit"),
        (completion(None, "length"), "cut off at the token limit"),
        (completion("<think>It may support", "length"), "cut off at the token limit"),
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
    samples = evaluate(server, generated, TASK, {"follow_up": False}, limit=3)["samples"][TASK]
    assert {sample["filtered_resps"][0] for sample in samples} == {"NEI", "NEI \ufffd", ""}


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
    arguments = {"tokenizer_backend": "none", "base_url": f"{server.url}/v1/completions"}
    plain = {"model": "local-completions", "model_args": arguments}
    with pytest.raises(ClaimTasksError, match="null or filtered"):
        evaluate(server, generated, "climateviz_tt", apply_chat_template=False, **plain)
