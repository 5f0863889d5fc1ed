"""With explicit prompt caching, a chart's prefix is written once and read by its other claims."""

import json
import time
from collections import Counter

import pytest
from caching_provider import CachingProvider
from chat_server import Raw, with_logprobs
from openai.types.chat import completion_create_params
from pydantic import TypeAdapter
from support import about, evaluate

TASK = "climateviz_ctt"
EXPLICIT = {"prompt_cache_options": {"mode": "explicit"}, "service_tier": "flex"}


def run(server, generated, tasks=TASK, **more):
    more = {"gen_kwargs": EXPLICIT, "model_args": {"num_concurrent": 8}} | more
    return evaluate(server, generated, tasks, **more)


def breakpoints(seen):
    return json.dumps(seen.messages).count("prompt_cache_breakpoint")


def test_a_charts_first_claim_writes_its_prefix_and_the_others_read_it(server, generated):
    server.answer = provider = CachingProvider(lambda _: time.sleep(0.02) or "NEI")
    usage = about(run(server, generated), TASK)["usage"]
    charts = Counter(seen.images[0] for seen in server.seen)
    assert (provider.writes, provider.reads) == (len(charts), charts.total() - len(charts))
    assert usage["cached_tokens"] == provider.cached_tokens > 0
    assert usage["cache_write_tokens"] == provider.written_tokens > 0
    marked = sorted(seen.text for seen in server.seen)
    for seen in server.seen:
        *_, shared, own = seen.messages[0]["content"]
        assert "prompt_cache_breakpoint" in shared and own["text"].startswith("Claim: ")
    server.seen.clear()
    run(server, generated, gen_kwargs=None)
    assert sorted(seen.text for seen in server.seen) == marked
    assert not any(map(breakpoints, server.seen))


def test_a_prefix_that_no_other_request_shares_is_not_written(server, generated):
    run(server, generated, limit=1, gen_kwargs='prompt_cache_options={"mode":"explicit"}')
    assert server.seen[0].settings["prompt_cache_options"] == {"mode": "explicit"}
    assert not breakpoints(server.seen[0])


@pytest.mark.usefixtures("clock")
def test_a_first_claim_that_fails_holds_no_other_back(server, generated):
    server.answer = lambda seen: Raw({}, 500) if seen.text == server.seen[0].text else "NEI"
    results = run(server, generated, options={"count_failed_as_wrong": True}, num_fewshot=1)
    assert "1 failed requests" in results["results"][TASK]["alias"]


def test_requests_have_the_types_of_the_openai_sdk(server, generated):
    """With shots, two tasks on one chart, follow-ups, logprobs and `detail`."""

    def answer(seen):
        return with_logprobs("NEI" if "one word: " in seen.turns[-1][1] else "Hm.")

    server.answer = answer
    settings = EXPLICIT | {"detail": "low", "logprobs": True}
    more = {"model": "openai-chat-completions", "model_args": {"api_key": "sk-given"}}
    run(server, generated, f"climateviz_ct,{TASK}", num_fewshot=1, gen_kwargs=settings, **more)
    assert max(map(breakpoints, server.seen)) == 3  # The shot, the chart, and its table.
    sdk = TypeAdapter(completion_create_params.CompletionCreateParamsNonStreaming)
    for seen in server.seen:
        sent = {"messages": seen.messages, **seen.settings}
        # Validation drops a field that the SDK does not know, and is lazy for lists.
        assert json.loads(json.dumps(sdk.validate_python(sent), default=list)) == sent
