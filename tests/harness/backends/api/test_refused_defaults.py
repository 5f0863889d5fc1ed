"""A default that the server refuses is left out and recorded. What the user asked for is not."""

import json
import logging

import pytest
from chat_server import Raw, event_stream
from support import about, evaluate, own_task

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "climateviz_ct"
REFUSALS = {
    "max_tokens": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    "max_completion_tokens": "Unrecognized request argument: max_completion_tokens",
    "temperature": "Unsupported value: 'temperature' does not support 0.0 with this model.",
    "seed": 'Invalid JSON payload received. Unknown name "seed": Cannot find field.',
    "stream_options": "stream_options: Extra inputs are not permitted",
}
CHUNKS = [
    {"model": "m-1", "choices": [{"delta": {"reasoning_content": "It is\u2028unclear."}}]},
    {"choices": [{"delta": {"content": "N"}}]},
    {"choices": [{"delta": {"content": "EI"}, "finish_reason": "stop"}]},
    {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 4}},
]


def refusing(*names, otherwise=lambda _seen: "NEI"):
    def answer(seen):
        for name in names:
            if name in seen.settings:
                return Raw({"error": {"message": REFUSALS[name]}}, 400)
        return otherwise(seen)

    return answer


def test_refused_defaults_are_said_once_and_recorded_also_from_the_cache(
    server, generated, tmp_path, caplog
):
    server.answer = refusing("max_tokens", "temperature", "seed")
    more = {"use_cache": str(tmp_path / "c"), "model_args": {"num_concurrent": 2, "api_key": "x"}}
    with caplog.at_level(logging.WARNING):
        runs = [evaluate(server, generated, TASK, limit=n, **more) for n in (8, 8, 9)]
    assert len([line for line in caplog.messages if "refuses" in line]) == 2  # Runs 1 and 3.
    assert len(server.seen) <= (8 + 2 * 3) + (1 + 3)
    assert server.seen[-1].settings == {"model": "mock", "max_completion_tokens": 512}
    for results in runs:
        assert about(results, TASK)["decoding"] == {"max_completion_tokens": 512}
        assert "temperature:unset|seed:unset" in about(results, TASK)["signature"]
        assert "temperature unset" in about(results, TASK)["choices"]
        assert results["configs"][TASK]["generation_kwargs"]["temperature"] is None


@pytest.mark.parametrize(
    ("backend", "refused", "gen_kwargs", "limit"),
    [
        ("openai", ["max_completion_tokens"], "max_gen_toks=9", {"max_tokens": 9}),
        ("local", ["max_tokens", "max_completion_tokens"], "", {}),
    ],
)
def test_the_limit_takes_the_name_that_the_server_knows(
    server, generated, backend, refused, gen_kwargs, limit
):
    server.answer = refusing(*refused)
    more = {"model": f"{backend}-chat-completions", "model_args": {"api_key": "sk-given"}}
    results = evaluate(server, generated, TASK, gen_kwargs=gen_kwargs, limit=2, **more)
    assert about(results, TASK)["decoding"] == {"temperature": 0, "seed": 1234, **limit}
    assert ("max_gen_toks unset" in about(results, TASK)["choices"]) == (not limit)


@pytest.mark.parametrize(
    ("refused", "asked", "cure"),
    [
        (["temperature"], {"gen_kwargs": "temperature=0"}, "temperature=None"),
        (["temperature"], {"gen_kwargs": "do_sample=False"}, "temperature=None"),
        (["temperature"], {"yaml": "generation_kwargs: {temperature: 0}"}, "temperature=None"),
        (["seed"], {"gen_kwargs": "seed=1234"}, "seed=None"),
        (["seed"], {"torch_random_seed": 7}, "seed=None"),
        (["max_tokens"], {"gen_kwargs": "max_tokens=9"}, "max_gen_toks"),
        (["max_tokens", "max_completion_tokens"], {"gen_kwargs": "max_gen_toks=9"}, "token limit"),
    ],
)
def test_what_the_user_asked_for_is_never_left_out(
    server, generated, tmp_path, refused, asked, cure
):
    server.answer, asked = refusing(*refused), dict(asked)
    with pytest.raises(ClaimTasksError, match=cure):
        evaluate(server, generated, own_task(tmp_path, asked.pop("yaml", "")), limit=1, **asked)
    assert len(server.seen) == len(refused)


def test_an_error_that_quotes_a_claim_about_temperature_costs_no_setting(server, generated):
    def answer(seen):
        if seen.text == server.seen[0].text:
            return Raw({"error": "Blocked: 'The temperature rose by 2 degrees.'"}, 400)
        return "NEI"

    server.answer = answer
    results = evaluate(server, generated, TASK, {"count_failed_as_wrong": True}, limit=3)
    assert about(results, TASK)["decoding"]["temperature"] == 0
    assert server.seen[-1].settings["temperature"] == 0


@pytest.mark.parametrize("other_seed", [{"gen_kwargs": "seed=2"}, {"torch_random_seed": 2}])
def test_replies_sampled_for_a_refused_temperature_belong_to_their_seed(
    server, generated, tmp_path, other_seed
):
    def resumed(**seed):
        results = evaluate(server, generated, TASK, limit=2, use_cache=str(tmp_path / "c"), **seed)
        return about(results, TASK)["resumed"]

    server.answer = refusing("temperature")
    assert [resumed(), resumed(**other_seed), resumed(), resumed(**other_seed)] == [0, 0, 2, 2]
    server.answer = lambda _: "NEI"
    assert [resumed(gen_kwargs="temperature=0") for _ in range(2)] == [0, 2]


def only_streaming(seen):
    if not seen.settings.get("stream"):
        return Raw({"error": {"message": "This model only supports stream mode."}}, 400)
    return event_stream(*CHUNKS)


@pytest.mark.parametrize(
    ("answer", "gen_kwargs", "sent"),
    [
        (only_streaming, "", {"stream", "stream_options"}),
        (only_streaming, "stream=True", {"stream", "stream_options"}),
        (refusing("stream_options", otherwise=only_streaming), "", {"stream"}),
        (lambda _: event_stream(*CHUNKS), "", set()),
    ],
)
def test_a_server_that_only_streams(server, generated, answer, gen_kwargs, sent):
    server.answer = answer
    results = evaluate(server, generated, TASK, gen_kwargs=gen_kwargs, limit=2)
    line, recorded = results["samples"][TASK][1], about(results, TASK)
    assert (line["prediction"], line["reasoning"]) == ("NEI", "It is\u2028unclear.")
    assert (recorded["usage"]["prompt_tokens"], recorded["served_models"]) == (18, {"m-1": 2})
    assert recorded["decoding"].keys() - {"max_tokens", "temperature", "seed"} == sent
    assert "stream" not in recorded["signature"]


def test_asking_for_streams_keeps_the_replies_that_had_to_be_streamed(server, generated, tmp_path):
    server.answer, more = only_streaming, {"limit": 2, "use_cache": str(tmp_path / "c")}
    evaluate(server, generated, TASK, **more)
    results = evaluate(server, generated, TASK, gen_kwargs="stream=True", **more)
    assert about(results, TASK)["resumed"] == 2


def test_detail_goes_with_each_image(server, generated):
    task, server.answer = "sciclaimeval_val_evidence", lambda _: "Hm."
    results = evaluate(server, generated, task, gen_kwargs="detail=low", limit=1)
    for seen in server.seen:
        assert json.dumps(seen.messages).count('"detail": "low"') == 2
        assert "detail" not in seen.settings
    assert about(results, task)["decoding"]["detail"] == "low"
    assert "detail:low" in about(results, task)["signature"]
