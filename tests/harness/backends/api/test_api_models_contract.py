"""What `adapter/api_models.py` relies on in the real harness."""

import inspect
import sys
from types import SimpleNamespace

import pytest
from lm_eval.api.registry import get_model
from lm_eval.models.api_models import TemplateAPI

from lm_eval_claimtasks.harness.adapter import api_models
from lm_eval_claimtasks.harness.adapter.api_models import APIModel

SETTINGS = {"until": ["END"], "do_sample": False, "temperature": 0.0, "max_gen_toks": 9}
CHAT = [{"role": "user", "content": "Hello"}]


def test_the_private_attributes_hold_the_arguments():
    arguments = {"seed": 5, "num_concurrent": 6, "batch_size": 7, "eos_string": "</s>"}
    lm = get_model("local-completions")(tokenizer_backend=None, header={"a": "b"}, **arguments)
    api = APIModel(lm)
    assert (api.seed, api.concurrent, api.batch_size, api.given_eos) == (5, 6, 7, "</s>")
    assert api.given_headers == {"a": "b"}
    defaults = inspect.signature(TemplateAPI).parameters
    assert defaults["timeout"].default == api_models.STOCK_TIMEOUT
    assert defaults["max_retries"].default == api_models.STOCK_TRIES


@pytest.mark.parametrize(
    ("name", "is_chat", "limit_field", "stop_field"),
    [
        ("local-completions", False, "max_tokens", "stop"),
        ("local-chat-completions", True, "max_tokens", "stop"),
        ("openai-chat-completions", True, "max_completion_tokens", "stop"),
        ("anthropic-chat-completions", True, "max_tokens", "stop_sequences"),
    ],
)
def test_each_class_makes_its_payload(name, is_chat, limit_field, stop_field):
    api = APIModel(get_model(name)(model="o3-5", tokenizer_backend=None))
    payload = api.create_payload(CHAT if is_chat else "Hello", SETTINGS | {"top_p": 0.5})
    assert (payload[limit_field], payload[stop_field]) == (9, ["END"])
    assert (payload["temperature"], payload["top_p"]) == (0, 0.5)
    assert api.is_chat == is_chat != api_models.is_completions_class(get_model(name))
    assert not api.has_own_client


def test_the_litellm_model_keeps_the_module_and_makes_it_drop_settings(monkeypatch):
    litellm = SimpleNamespace(completion=dict)
    monkeypatch.setitem(sys.modules, "litellm", litellm)
    api = APIModel(get_model("litellm")(model="m"))
    assert api.is_litellm and api.litellm_completion(model="m") == {"model": "m"}
    with api.refusing_unsupported_settings():
        assert litellm.drop_params is False
    assert litellm.drop_params is True
