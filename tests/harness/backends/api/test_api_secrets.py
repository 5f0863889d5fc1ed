"""No key, and no value in base_url's query, is shown or saved."""

import json
import logging
import re

import pytest
from chat_server import Raw
from support import command, evaluate, lm_eval_arguments

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.results.redaction import cache_place, redacted

TASK = "climateviz_ct"
KEY = "sk-" + "Q7/" * 400


@pytest.mark.usefixtures("clock")
@pytest.mark.parametrize(
    "echo",
    [
        Raw({"error": f"No such key: {KEY}"}, 401),
        Raw({"error": f"No such key: {KEY}"}, 503),
        Raw({"error": f"No such key: {KEY}"}),
        Raw({"unexpected": KEY}),
        Raw(f"<html>{KEY}".encode()),
        Raw(json.dumps({"error": KEY}).replace("/", r"\/").encode(), 401),
    ],
)
def test_no_part_of_an_echoed_key_is_shown(server, generated, monkeypatch, caplog, echo):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.answer = lambda _: echo
    with pytest.raises(ClaimTasksError, match="hidden") as raised:
        evaluate(server, generated, TASK, model_args={"max_retries": 2}, limit=1)
    assert "Q7" not in str(raised.value) + caplog.text


def test_query_values_keep_deployments_apart_and_are_never_kept(
    server, generated, tmp_path, caplog
):
    def run(deployment, key):
        address = f"{server.url}/v1/chat/completions?sig={deployment}&api-key={key}"
        more = {"use_cache": str(tmp_path / "c"), "limit": 1}
        return evaluate(server, generated, TASK, model_args={"base_url": address}, **more)

    with caplog.at_level(logging.WARNING):
        runs = [run("secretA", "secret1"), run("secretA", "secret2"), run("secretB", "secret2")]
        assert len(server.seen) == 2
        server.answer = lambda _: Raw({"error": "secretC is no signature"}, 403)
        with pytest.raises(ClaimTasksError, match="no signature") as raised:
            run("secretC", "secret2")
    ours = [record.message for record in caplog.records if "claimtasks" in record.name]
    saved = [path.read_bytes() for path in tmp_path.iterdir()]
    kept = json.dumps([runs, ours, saved, raised.value], default=str)
    for secret in ("secretA", "secretB", "secretC", "secret1", "secret2"):
        assert secret not in kept


@pytest.mark.slow
def test_the_command_shows_and_saves_no_key_from_its_arguments(server, generated, tmp_path):
    address = server.url.replace("//", "//me:p@secret1@") + "/v1/chat/completions?sig=secret2"
    given = {"base_url": address, "api_key": "secret3"}
    done = command(
        *lm_eval_arguments(server, generated, TASK, model_args=given),
        *("--gen_kwargs", "api_key=secret4,aws_session_token=secret5"),
        *("--limit", 1, "--log_samples", "--output_path", tmp_path),
    )
    saved = "".join(path.read_text() for path in tmp_path.rglob("*.json*"))
    assert not re.findall(r"secret\d", done.stdout + done.stderr + saved)


def test_an_echoed_key_from_gen_kwargs_is_not_shown(server, generated):
    server.answer = lambda seen: Raw({"error": seen.settings}, 401)
    with pytest.raises(ClaimTasksError, match="hidden") as raised:
        evaluate(server, generated, TASK, gen_kwargs={"api_key": KEY}, limit=1)
    assert "Q7" not in str(raised.value)


def test_an_error_without_a_body_does_not_quote_the_address(server, generated):
    server.answer = lambda _: Raw(b"", 401)
    address = f"{server.url}/v1/chat/completions?sig=Q7|Q7/Q7"
    with pytest.raises(ClaimTasksError, match="401 Unauthorized") as raised:
        evaluate(server, generated, TASK, model_args={"base_url": address}, limit=1)
    assert "Q7" not in str(raised.value)


@pytest.mark.parametrize("ending", ["\r", "\n", "\u2019"])
def test_a_key_that_cannot_be_sent_is_named_as_the_cause(server, generated, monkeypatch, ending):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + ending)
    with pytest.raises(ClaimTasksError, match="API key .* line break") as raised:
        evaluate(server, generated, TASK, limit=1)
    assert "Q7" not in str(raised.value)


def test_a_place_that_was_stored_with_its_query_is_found_again():
    stored = "https://host/chat?api-version=7&api-key=(hidden)"
    today = cache_place("https://host/chat?api-version=7&api-key=abc")
    assert cache_place(stored) == today == cache_place(today)
    assert cache_place("https://host/chat?key=abc") == "https://host/chat?key=(hidden)"
    assert cache_place("my checkpoint") == "my checkpoint"


def test_a_short_secret_spoils_no_other_argument():
    shown = redacted("model=mock1,base_url=http://host/v1?v=1&c2VjcmV0==,api_key=k,max_retries=1")
    assert shown == (
        "model=mock1,base_url=http://host/v1?v=(hidden)&(hidden),api_key=(hidden),max_retries=1"
    )
