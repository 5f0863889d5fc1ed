"""No finished reply is lost, however a run ends, and only an unfinished run is resumed."""

import itertools
import logging
import re
import resource
import signal
import subprocess
import threading
import time

import pytest
from chat_server import ChatServer, Raw
from lm_eval.loggers import EvaluationTracker
from support import BIN, Agreeable, Oracle, command, evaluate, lm_eval_arguments

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "climateviz_ct"


def until_turn(last, afterwards, otherwise):
    turns = itertools.count()
    return lambda seen: afterwards(seen) if next(turns) >= last else otherwise(seen)


def refused(_seen):
    return Raw({}, 400)


def test_only_an_unfinished_run_is_resumed_and_it_says_so(server, generated, caplog):
    server.answer = until_turn(5, refused, Oracle(generated))
    with pytest.raises(ClaimTasksError):
        evaluate(server, generated, TASK, limit=8)
    printed = re.search(r"--use_cache (\S+)", caplog.text)[1]
    server.answer = Oracle(generated)
    with ChatServer() as other:
        evaluate(other, generated, TASK, limit=6, use_cache=printed)
        assert len(other.seen) == 6
    with caplog.at_level(logging.WARNING):
        assert evaluate(server, generated, TASK, limit=8)["results"][TASK]["acc,none"] == 1
    assert "Resuming an unfinished run: 5 of 8" in caplog.text and len(server.seen) == 6 + 3
    evaluate(server, generated, TASK, limit=8)
    assert len(server.seen) == 6 + 3 + 8


def test_a_run_finished_through_the_printed_flag_is_not_resumed_again(server, generated, caplog):
    server.answer = until_turn(2, refused, lambda _: "NEI")
    with pytest.raises(ClaimTasksError):
        evaluate(server, generated, TASK, limit=3)
    server.answer = lambda _: "NEI"
    evaluate(server, generated, TASK, limit=3, use_cache=re.search(r"_cache (\S+)", caplog.text)[1])
    assert len(server.seen) == 3 + 1
    evaluate(server, generated, TASK, limit=3)
    assert len(server.seen) == 3 + 1 + 3


def test_an_unfinished_run_goes_on_at_another_address_only_by_its_id(server, generated, caplog):
    server.answer = until_turn(2, refused, lambda _: "NEI")
    with pytest.raises(ClaimTasksError):
        evaluate(server, generated, TASK, limit=3)
    with ChatServer() as other:
        evaluate(other, generated, TASK, limit=3)
        offered = re.search(r'claimtasks_model_id": "(.*?)"', caplog.text)[1]
        evaluate(other, generated, TASK, {"model_id": offered}, limit=3)
        assert len(other.seen) == 3 + 1


def test_a_model_of_the_users_own_class_is_not_resumed_unasked(generated):
    class Crashing(Agreeable):
        def generate_until(self, requests):
            if self.crashes:
                self.cache_hook.add_partial("generate_until", requests[0].args, "refute")
                raise RuntimeError
            return super().generate_until(requests)

    (lm := Crashing()).crashes = True
    with pytest.raises(RuntimeError):
        evaluate(None, generated, "climateviz_tt", model=lm, limit=2)
    lm.crashes = False
    lines = evaluate(None, generated, "climateviz_tt", model=lm, limit=2)["samples"][
        "climateviz_tt"
    ]
    assert [line["prediction"] for line in lines] == ["support"] * 2


def test_a_run_that_is_still_going_is_not_an_unfinished_one(server, generated):
    def start_a_twin(_seen):
        server.answer = lambda _: "NEI"
        evaluate(server, generated, TASK, limit=3)
        return "NEI"

    server.answer = until_turn(2, start_a_twin, lambda _: "NEI")
    evaluate(server, generated, TASK, limit=3)
    assert len(server.seen) == 6


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "cached"), [(signal.SIGKILL, False), (signal.SIGTERM, True), (signal.SIGINT, False)]
)
def test_a_signal_stops_a_hung_run_and_only_requests_in_flight_are_repeated(
    server, generated, tmp_path, number, cached
):
    over = threading.Event()
    server.answer = until_turn(7, lambda _: over.wait(120), Oracle(generated))
    name, cache = {"num_concurrent": 3}, str(tmp_path / "cache") if cached else None
    program, *arguments = lm_eval_arguments(server, generated, TASK, model_args=name)
    arguments += ["--limit", "20", *(["--use_cache", cache] if cached else [])]
    with subprocess.Popen(
        [BIN / program, *arguments],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        while len(server.seen) < 7 + 3 and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(number)
        assert "Traceback" not in run.communicate(timeout=60)[1]
    assert run.returncode == (-number if number == signal.SIGKILL else 128 + number)
    over.set()
    server.answer = Oracle(generated)
    results = evaluate(server, generated, TASK, limit=20, use_cache=cache)
    assert (results["results"][TASK]["acc,none"], len(server.seen)) == (1, 20 + 3)


def test_a_full_disk_stops_the_run_and_keeps_the_replies_in_flight(server, generated, tmp_path):
    server.answer = lambda _: "Long. " * 10_000 + "\nAnswer: NEI"
    more = {"model_args": {"num_concurrent": 3}, "limit": 20, "use_cache": str(tmp_path / "c")}
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20 + 300_000, before[1]))
    try:
        with pytest.raises(ClaimTasksError, match="Replies cannot be saved"):
            evaluate(server, generated, TASK, **more)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert 0 < len(server.seen) < 20
    evaluate(server, generated, TASK, **more)
    assert len(server.seen) == 20


@pytest.mark.parametrize(("path", "model"), [("file/runs", "mock"), ("runs", "m" * 300)])
def test_an_output_path_that_cannot_be_written_is_refused_first(
    server, generated, tmp_path, path, model
):
    (tmp_path / "file").touch()
    tracker = EvaluationTracker(output_path=str(tmp_path / path))
    with pytest.raises(ClaimTasksError, match="cannot be written"):
        evaluate(server, generated, TASK, model_args={"model": model}, evaluation_tracker=tracker)
    assert server.seen == []


@pytest.mark.slow
def test_results_that_could_not_be_written_leave_the_run_unfinished(server, generated, tmp_path):
    def block_the_output(_seen):
        (tmp_path / "mock").rmdir()
        (tmp_path / "mock").touch()
        return "NEI"

    server.answer = until_turn(3, block_the_output, lambda _: "NEI")
    arguments = *lm_eval_arguments(server, generated, TASK), "--limit", 4, "--log_samples"
    said = command(*arguments, "--output_path", tmp_path, status=1).stderr
    assert "results are incomplete" in said and "Traceback" not in said
    evaluate(server, generated, TASK, limit=4)
    assert len(server.seen) == 4
