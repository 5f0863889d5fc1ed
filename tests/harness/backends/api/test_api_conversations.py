"""Follow-ups and token probabilities, through a chat API and a completions API."""

import json
import math

import pytest
from chat_server import Raw, completion, event_stream, with_logprobs
from support import about, evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.backends.api.response_tokens import tokens_in

TASK = "climateviz_ct"
SHARES = {"support": 0.1, "refute": 0.2, "NEI": 0.7}


def test_a_follow_up_comes_straight_after_its_reply_with_the_same_image(
    server, generated, monkeypatch
):
    doubt, encoded, stock = "The <image> shows a line.", [], Picture.encode
    monkeypatch.setattr(Picture, "encode", lambda each: encoded.append(each) or stock(each))
    server.answer = lambda seen: completion("NEI" if seen.turns[1:] else doubt, usage=(10, 2))
    results = evaluate(server, generated, TASK, limit=3)
    assert len(server.seen) == 6 and len(encoded) == len(set(encoded))
    for first, second in zip(server.seen[::2], server.seen[1::2], strict=True):
        assert second.messages[:2] == [*first.messages, {"role": "assistant", "content": doubt}]
    assert results["results"][TASK]["follow_up_rate,none"] == 1
    assert about(results, TASK)["usage"]["prompt_tokens"] == 60


def streamed(_seen):
    (choice,) = with_logprobs("NEI", SHARES).body["choices"]
    first = {"delta": choice["message"], "logprobs": choice["logprobs"]}
    last = {"delta": {}, "logprobs": None, "finish_reason": "stop"}
    return event_stream({"choices": [first]}, {"choices": [last]})


@pytest.mark.parametrize(
    ("answer", "gen_kwargs", "alternatives"),
    [
        (lambda _: with_logprobs("NEI", SHARES), "logprobs=True", 20),
        (streamed, "logprobs=True,top_logprobs=5,stream=True", 5),
    ],
)
def test_a_chat_api_gives_probabilities(server, generated, answer, gen_kwargs, alternatives):
    server.answer = answer
    (line,) = evaluate(server, generated, TASK, gen_kwargs=gen_kwargs, limit=1)["samples"][TASK]
    sent = server.seen[0].settings
    assert (sent["logprobs"], sent["top_logprobs"]) == (True, alternatives)
    assert line["probabilities"] == pytest.approx(SHARES)


def test_a_completions_api_gives_probabilities(server, generated):
    top = {f" {label}": math.log(share) for label, share in SHARES.items()}
    logprobs = {"tokens": [" NEI"], "token_logprobs": [top[" NEI"]], "top_logprobs": [top]}
    sent, choice = [], {"text": " NEI", "finish_reason": "stop", "logprobs": logprobs}

    def handle(handler):
        if handler.command == "POST":
            sent.append(json.loads(handler.rfile.read(int(handler.headers["Content-Length"]))))
        return 200, (), json.dumps({"choices": [choice]}).encode()

    server.handle, task = handle, "climateviz_tt"
    arguments = {"tokenizer_backend": "none", "base_url": f"{server.url}/v1/completions"}
    more = {"model": "local-completions", "apply_chat_template": False, "limit": 1}
    results = evaluate(server, generated, task, None, arguments, gen_kwargs="logprobs=True", **more)
    assert sent[0]["logprobs"] == 20 and "top_logprobs" not in sent[0]
    assert results["samples"][task][0]["probabilities"] == pytest.approx(SHARES)


@pytest.mark.parametrize("answer", ["NEI", Raw({"error": "logprobs is not supported"}, 400)])
def test_a_server_without_logprobs_is_refused_at_its_first_response(server, generated, answer):
    server.answer = lambda _: answer
    with pytest.raises(ClaimTasksError, match="logprobs"):
        evaluate(server, generated, TASK, gen_kwargs="logprobs=True", limit=5)
    assert len(server.seen) == 1


def test_tokens_join_up_to_the_reply_without_its_reasoning():
    pieces = [b"NEI", b"?", b"</think>", b"NEI", b" \xe2\x80", b"\x94", b"<|end|>"]
    entries = [{"token": repr(each), "bytes": list(each), "logprob": -1} for each in pieces]
    tokens = tokens_in({"content": entries}, "NEI \u2014")
    assert [token.text for token in tokens] == ["NEI", " ", "\u2014"]
