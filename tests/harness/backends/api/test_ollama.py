"""Ollama drops the oldest parts of a long prompt in silence, and a run must not score that."""

import pytest
from chat_server import Raw, completion
from support import evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError

TASK = "climateviz_ct"


def as_ollama(server, context, image_tokens, tells_its_context=True):
    def answer(seen):
        sizes = []
        for message in seen.messages:
            content = message["content"]
            for part in [{"text": content}] if isinstance(content, str) else content:
                sizes.append(len(part["text"]) // 4 if "text" in part else image_tokens)
        while sum(sizes) > context and len(sizes) > 1:
            del sizes[0]
        body = completion("NEI", usage=(sum(sizes), 1)).body
        return Raw(body | {"system_fingerprint": "fp_ollama"})

    server.answer = answer
    if tells_its_context:
        server.pages["/api/ps"] = {"models": [{"name": "mock:latest", "context_length": context}]}


@pytest.mark.parametrize("tells_its_context", [True, False])
def test_a_dropped_image_stops_even_a_tolerant_run(server, generated, tmp_path, tells_its_context):
    more = {"use_cache": str(tmp_path / "c"), "limit": 3}
    as_ollama(server, 4096, 4050, tells_its_context)
    with pytest.raises(ClaimTasksError, match="dropped the start.*OLLAMA_CONTEXT_LENGTH"):
        evaluate(server, generated, TASK, {"count_failed_as_wrong": True}, **more)
    server.seen.clear()
    as_ollama(server, 32768, 4050)
    evaluate(server, generated, TASK, **more)
    assert len(server.seen) == 3  # Nothing was cached, and with room to spare nothing is checked.


def test_a_prompt_that_fits_a_short_context_is_checked_and_scored(server, generated):
    as_ollama(server, 4096, 768)
    assert evaluate(server, generated, TASK, limit=2)["results"][TASK]["parse_rate,none"] == 1
    assert [seen.settings["max_tokens"] for seen in server.seen] == [512, 1, 512, 1]
