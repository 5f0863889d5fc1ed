"""What each kind of server lets us know of its weights."""

import pytest
from chat_server import Loopback
from lm_eval.models.openai_completions import LocalChatCompletion

from lm_eval_claimtasks.harness.backends.api.backend import APIBackend
from lm_eval_claimtasks.harness.backends.api.model_list import is_hosted
from lm_eval_claimtasks.harness.hooks.invocation import Invocation

SIZES = {"n_params": 8, "size": 5}


def backend_at(server):
    lm = LocalChatCompletion(model="mock", base_url=f"{server.url}/v1/chat/completions")
    return APIBackend(lm, Invocation())


@pytest.mark.parametrize(
    ("entry", "other_weights", "is_identifiable"),
    [
        ({"id": "mock", "owned_by": "vllm", "root": "/a"}, {"root": "/b"}, True),
        ({"id": "mock", "owned_by": "vllm", "root": "mock"}, {"root": "/b"}, True),
        ({"id": "mock:latest", "owned_by": "library", "created": 5}, {"created": 6}, True),
        ({"id": "a.gguf", "owned_by": "llamacpp", "meta": SIZES}, {"id": "b.gguf"}, True),
        ({"id": "mock", "owned_by": "llamacpp", "meta": SIZES}, {"meta": {"size": 6}}, False),
        ({"id": "org/a", "owned_by": "sglang", "root": "org/a"}, {"id": "b", "root": "b"}, False),
        ({"id": "mock", "owned_by": "sglang", "root": "mock"}, None, False),
        ({"id": "mock", "owned_by": "org"}, None, False),
        ({"id": "another", "owned_by": "vllm", "root": "/a"}, None, False),
    ],
)
def test_a_model_list(server, entry, other_weights, is_identifiable):
    def weights(time, changes=()):
        server.pages["/v1/models"] = {"data": [{"created": time, **entry, **dict(changes)}]}
        return backend.served_weights

    backend = backend_at(server)
    assert weights(time=100) == weights(time=200)
    assert backend.is_identifiable == is_identifiable
    if other_weights:
        assert weights(100) != weights(100, other_weights)
    else:
        assert weights(100) is None


@pytest.mark.parametrize(
    "response",
    [(501, (), b""), (200, (), b"<html>"), (200, (), b'{"data": [1, {}]}'), (200, (), b"[]"), None],
)
def test_a_missing_or_odd_list_says_nothing(response):
    with Loopback() as server:
        server.handle = lambda _: response  # With None, it drops the connection.
        backend = backend_at(server)
        assert (backend.served_weights, backend.is_identifiable) == (None, False)


def test_only_known_providers_are_hosted():
    assert is_hosted(["https://api.openai.com/v1"], "m")
    assert is_hosted(["https://lab.openai.azure.com/openai"], "m")
    assert is_hosted([], "anthropic/claude")
    assert not is_hosted(["https://gpu.example.org/api.openai.com"], "m")
    assert not is_hosted([], "ollama/qwen")
