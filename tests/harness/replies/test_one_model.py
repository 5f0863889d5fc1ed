"""A score never mixes the replies of two models, and the saved replies of one are never wasted."""

import itertools
import json
import re
import shlex

import pytest
from chat_server import ChatServer, Raw
from support import about, edit_csv, evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.replies import one_model

TASK = "climateviz_tt"


@pytest.fixture(params=["unfinished", "use_cache"])
def cache(request, tmp_path):
    return str(tmp_path / "c") if request.param == "use_cache" else None


def stop_after(count, server, folder, options=None, answer="support", limit=6, **more):
    turns = itertools.count()
    server.answer = lambda _: answer if next(turns) < count else Raw({}, 400)
    with pytest.raises(ClaimTasksError, match="400"):
        evaluate(server, folder, TASK, options, limit=limit, **more)
    server.answer = lambda _: "refute"
    server.seen.clear()


def predictions(server, folder, options=None, limit=6, **more):
    results = evaluate(server, folder, TASK, options, limit=limit, **more)
    return sorted(line["prediction"] for line in results["samples"][TASK])


def offered(flag, text):
    return shlex.split(re.findall(f"{flag} .*", text)[-1])[1]


RESUMED, AFRESH = ["refute"] * 2 + ["support"] * 4, ["refute"] * 6


@pytest.mark.parametrize("options", [{}, {"model_id": "mine"}])
def test_other_listed_weights_get_none_of_the_replies(server, generated, cache, options, caplog):
    stop_after(4, server, generated, options, use_cache=cache)
    server.weights = "/weights/it's other"
    assert predictions(server, generated, options, use_cache=cache) == AFRESH
    assert "/weights/mock" in caplog.text and "/weights/it's other" in caplog.text
    named = json.loads(offered("--metadata", caplog.text))["claimtasks_model_id"]
    assert predictions(server, generated, {"model_id": named}, use_cache=cache) == RESUMED


@pytest.mark.parametrize("options", [{}, {"model_id": "mine"}])
def test_responses_that_name_another_model_stop_the_run(server, generated, cache, options):
    server.served_model = "january"
    stop_after(4, server, generated, options, use_cache=cache)
    server.served_model = "june"
    with pytest.raises(ClaimTasksError, match="'january' and others 'june'"):
        predictions(server, generated, options, use_cache=cache)
    assert len(server.seen) == 1
    server.served_model = "january"
    recorded = about(evaluate(server, generated, TASK, options, limit=6, use_cache=cache), TASK)
    assert (recorded["served_models"], recorded["resumed"]) == ({"january": 6}, 4)


@pytest.mark.parametrize("first_reply", ["support", "Hm."])
def test_a_second_model_within_a_run_or_in_a_follow_up_stops_it(server, generated, first_reply):
    def answer(_seen):
        server.served_model = "june" if server.served_model else "january"
        return first_reply

    server.answer = answer
    with pytest.raises(ClaimTasksError, match="cannot mix two models"):
        predictions(server, generated, limit=1 if first_reply == "Hm." else 2)


@pytest.mark.parametrize(("seconds", "kept"), [(0, 3), (60, 0)])
def test_weights_that_change_during_a_run_stop_it_and_leave_nothing_under_the_old_name(
    server, generated, cache, monkeypatch, seconds, kept
):
    def answer(_seen):
        if len(server.seen) <= 3:
            return "support"
        server.weights = "/weights/other"
        return "NEI"

    monkeypatch.setattr(one_model, "_SECONDS_BETWEEN_READINGS", seconds)
    server.answer = answer
    with pytest.raises(ClaimTasksError, match="changed from '/weights/mock' to '/weights/other'"):
        predictions(server, generated, use_cache=cache)
    server.weights, server.answer = "/weights/mock", lambda _: "refute"
    expected = ["refute"] * (6 - kept) + ["support"] * kept
    assert predictions(server, generated, use_cache=cache) == expected


def test_a_server_with_nothing_to_tell_by_resumes_only_with_the_printed_flag(
    server, generated, caplog
):
    server.weights = None
    stop_after(4, server, generated)
    assert "same command again" not in caplog.text
    first_flag = offered("--use_cache", caplog.text)
    caplog.clear()
    logged_before_asking = []
    server.answer = lambda _: logged_before_asking.append(caplog.text) or "refute"
    assert predictions(server, generated) == AFRESH
    assert offered("--use_cache", logged_before_asking[0]) == first_flag
    stop_after(1, server, generated, answer="NEI")
    second_flag = offered("--use_cache", caplog.text)
    assert predictions(server, generated, use_cache=first_flag) == RESUMED
    assert predictions(server, generated, use_cache=second_flag) == ["NEI", *AFRESH[1:]]


def test_a_server_with_nothing_to_tell_by_resumes_under_a_model_id(server, generated):
    server.weights = None
    stop_after(4, server, generated, {"model_id": "mine"})
    assert predictions(server, generated, {"model_id": "mine"}) == RESUMED


def test_a_complete_cache_is_scored_again_without_its_server(generated, tmp_path):
    with ChatServer() as server:
        first = predictions(server, generated, use_cache=str(tmp_path / "c"))
    assert predictions(server, generated, use_cache=str(tmp_path / "c")) == first


def test_an_edited_claim_costs_only_its_own_reply_and_follow_up(server, data):
    def answer(seen):
        if len(server.seen) > 9:
            return Raw({}, 400)
        return "Hm." if len(seen.turns) == 1 else "support"

    server.answer = answer
    with pytest.raises(ClaimTasksError):
        predictions(server, data)
    answered = [seen.claim for seen in server.seen[:9]]  # Several charts can have one claim.

    def edit(rows):
        for row in rows:
            if row["generated fact"] == answered[0]:
                row["generated fact"] += " Or so."

    edit_csv(data / "climateviz/ClimateViz_test.csv", edit)
    server.answer = lambda _: "refute"
    recorded = about(evaluate(server, data, TASK), TASK)
    assert recorded["resumed"] == 9 - answered.count(answered[0])
    assert about(evaluate(server, data, TASK), TASK)["resumed"] == 0


def test_a_short_trial_leaves_a_stopped_run_its_other_replies(server, generated):
    stop_after(4, server, generated)
    predictions(server, generated, limit=1)
    predictions(server, generated)
    assert len(server.seen) == 3
