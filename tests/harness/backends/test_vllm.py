"""The harness's `vllm-vlm` on stand-ins for vLLM and Ray, which need their own environment."""

import importlib.metadata
import pickle
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest
from support import about, evaluate, loaded

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backends import vllm as backend

pytestmark = pytest.mark.slow
TASK = "climateviz_ct"


@dataclass
class SamplingParams:
    max_tokens: int
    stop: list
    temperature: float
    skip_special_tokens: bool
    spaces_between_special_tokens: bool
    seed: int | None = None


class Actor:
    """Runs at once, on what survives being sent to another process."""

    def __init__(self, kind, *arguments):
        copy = kind(*arguments)
        call = lambda sent: copy.generate(pickle.loads(pickle.dumps(sent)))  # noqa: E731
        self.generate = SimpleNamespace(remote=lambda sent: mock.Mock(value=call(sent)))


@pytest.fixture(scope="module")
def engines():
    """Each engine that was started, with the prompts of each call to it."""
    from transformers import AutoTokenizer

    started = []

    class LLM:
        llm_engine = SimpleNamespace(model_config=SimpleNamespace(max_model_len=4096))

        def __init__(self, **_arguments):
            started.append(self)
            self.calls = []

        def generate(self, prompts, sampling_params, **_):
            self.calls.append(list(zip(prompts, sampling_params, strict=True)))
            output = SimpleNamespace(text="NEI", finish_reason="stop", token_ids=[1, 2])
            return [SimpleNamespace(outputs=[output], prompt_token_ids=[0] * 9) for _ in prompts]

    contents = {
        "vllm": {"LLM": LLM, "SamplingParams": SamplingParams},
        "vllm.lora.request": {"LoRARequest": None},
        "vllm.renderers.hf": {"resolve_chat_template": lambda **_: None},
        "vllm.tokenizers": {"get_tokenizer": lambda name, **_: AutoTokenizer.from_pretrained(name)},
        "vllm.engine.arg_utils": {"EngineArgs": mock.Mock()},
        "ray": {
            "remote": lambda **_: lambda kind: SimpleNamespace(remote=lambda *a: Actor(kind, *a)),
            "wait": lambda running: (running[:1], running[1:]),
            "get": lambda result: result.value,
            "shutdown": lambda: None,
        },
    }
    contents["vllm"] |= {"TokensPrompt": dict, "TextPrompt": dict}
    stock_version = importlib.metadata.version
    with pytest.MonkeyPatch.context() as patch:
        for name, content in contents.items():
            patch.setitem(sys.modules, name, module := ModuleType(name))
            vars(module).update(content, __spec__=ModuleSpec(name, None))
        patch.setattr(
            importlib.metadata, "version", lambda n: "0.32.0" if n == "vllm" else stock_version(n)
        )
        yield started


@pytest.fixture
def run(engines, generated, tiny_vlm):
    def run(tasks=TASK, settings=(), **more):
        engines.clear()
        arguments = {"pretrained": str(tiny_vlm), "max_model_len": 4096, **dict(settings)}
        return evaluate(None, generated, tasks, model="vllm-vlm", model_args=arguments, **more)

    return run


@pytest.mark.parametrize("copies", [1, 2])
def test_each_chart_is_decoded_once_and_few_are_held_at_a_time(
    run, engines, generated, monkeypatch, copies
):
    pictures = loaded(TASK, generated).pictures.values()
    monkeypatch.setattr(backend, "_MOST_PIXELS", 1 + max(p.size[0] * p.size[1] for p in pictures))
    results = run(f"{TASK},climateviz_tt,climateviz_ctt", {"data_parallel_size": copies})
    assert len(engines) == copies and all(engine.calls for engine in engines)
    held = [
        {id(i) for prompt, _ in call for i in prompt.get("multi_modal_data", {}).get("image", ())}
        for engine in engines
        for call in engine.calls
    ]
    assert sum(map(len, held)) == len(pictures) > 3 >= max(map(len, held))
    claims = len(results["samples"][TASK])
    assert about(results, TASK)["usage"] == {
        "prompt_tokens": 9 * claims,
        "completion_tokens": 2 * claims,
    }
    assert results["results"]["climateviz_tt"]["cut_off_rate,none"] == 0


def test_image_limits_and_quantization_get_no_old_reply(run, engines, tmp_path):
    def asked(**settings):
        results = run(settings=settings, limit=1, use_cache=str(tmp_path / "c"))
        return len(engines[0].calls), about(results, TASK)

    (first, plain), (again, _) = asked(), asked(gpu_memory_utilization=0.5)
    assert (first, again, asked(quantization="fp8")[0]) == (1, 0, 1)
    calls, resized = asked(mm_processor_kwargs={"do_image_splitting": False})
    assert calls == 1 and resized["signature"] != plain["signature"]
    assert "images resized: do_image_splitting false" in resized["notes"]


def test_each_draw_has_a_seed_and_an_unknown_setting_is_refused(run, engines):
    run(limit=4, gen_kwargs="temperature=0.7,max_tokens=9")
    sent = [sampling for _, sampling in engines[0].calls[0]]
    assert {(each.temperature, each.max_tokens) for each in sent} == {(0.7, 9)}
    assert len({each.seed for each in sent}) == 4
    with pytest.raises(ClaimTasksError, match="vLLM refuses.*reasoning_effort"):
        run(gen_kwargs="reasoning_effort=low")
