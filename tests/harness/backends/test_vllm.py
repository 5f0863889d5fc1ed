"""The harness's `vllm-vlm` on stand-ins for vLLM and Ray, which need their own environment.

test_real_vllm.py checks what is assumed of vLLM here.
"""

import importlib.metadata
import math
import pickle
import sys
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from itertools import pairwise
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest
from local_cases import answers, conversations, offline_hub, own_ids, text_model, vlm
from support import about, evaluate, loaded

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backends import vllm as backend

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(find_spec("vllm")), reason="the stand-ins would displace real vLLM"),
]
TASK = "climateviz_ct"


@dataclass
class SamplingParams:
    max_tokens: int
    stop: list
    temperature: float
    skip_special_tokens: bool
    spaces_between_special_tokens: bool
    seed: int | None = None
    logprobs: int | None = None


def completion(sampling, text):
    """One token and the end token."""
    first = {1: (text, 0.6), 3: (" support", 0.2), 4: ("Hm", 0.1)}
    steps = [
        {
            token: SimpleNamespace(decoded_token=piece, logprob=math.log(share))
            for token, (piece, share) in step.items()
        }
        for step in (first, {2: ("<end_of_utterance>", 0.9)})
    ]
    logprobs = steps if sampling.logprobs else None
    return SimpleNamespace(text=text, finish_reason="stop", token_ids=[1, 2], logprobs=logprobs)


def answer(prompt):
    return "NEI"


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
            outputs = [completion(sampling, answer(prompt)) for prompt, sampling in self.calls[-1]]
            return [SimpleNamespace(outputs=[each], prompt_token_ids=[0] * 9) for each in outputs]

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
    def run(tasks=TASK, settings=(), model="vllm-vlm", **more):
        engines.clear()
        arguments = {"pretrained": str(tiny_vlm), "max_model_len": 4096, **dict(settings)}
        return evaluate(None, generated, tasks, model=model, model_args=arguments, **more)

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
    usage = about(results, TASK)["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (9 * claims, 2 * claims)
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


def test_an_aborted_request_is_not_scored_and_costs_no_other_reply(run, monkeypatch, tmp_path):
    finished, reasons = completion, iter(["abort"])

    def first_is_aborted(sampling, text):
        output = finished(sampling, text)
        output.finish_reason = next(reasons, "stop")
        return output

    monkeypatch.setitem(globals(), "completion", first_is_aborted)
    more = {"limit": 4, "use_cache": str(tmp_path / "c")}
    with pytest.raises(ClaimTasksError, match="finish reason 'abort'"):
        run(**more)
    assert about(run(**more), TASK)["resumed"] == 3


def images_of(call):
    return {id(image) for prompt, _ in call for image in prompt["multi_modal_data"]["image"]}


@pytest.mark.parametrize("copies", [1, 2])
def test_follow_ups_go_next_to_the_copy_that_holds_their_images(
    run, engines, monkeypatch, tiny_vlm, copies
):
    from transformers import AutoTokenizer

    decode = AutoTokenizer.from_pretrained(tiny_vlm).decode
    doubtful = lambda prompt: "NEI" if "Hm." in decode(prompt["prompt_token_ids"]) else "Hm."  # noqa: E731
    monkeypatch.setitem(globals(), "answer", doubtful)
    monkeypatch.setattr(backend, "_MOST_PIXELS", 1)
    results = run(settings={"data_parallel_size": copies}, limit=8)
    assert results["results"][TASK]["follow_up_rate,none"] == 1
    assert len(engines) == copies and sum(len(engine.calls) for engine in engines) > 4
    for engine in engines:
        for first, second in zip(engine.calls[::2], engine.calls[1::2], strict=True):
            assert {doubtful(prompt) for prompt, _ in second} == {"NEI"}
            assert images_of(first) == images_of(second)


@pytest.mark.parametrize("before", ["{{ bos_token }}", ""])
@pytest.mark.parametrize("model", ["vllm-vlm", "vllm"])
def test_the_ids_are_those_of_apply_chat_template(run, engines, tmp_path, model, before):
    from transformers import AutoProcessor, AutoTokenizer

    if model == "vllm":
        folder, tasks = text_model(tmp_path / "model", before), "climateviz_tt"
        owner = AutoTokenizer.from_pretrained(folder)
    else:
        folder, tasks = vlm(tmp_path / "model", "llava", before), f"{TASK},climateviz_tt"
        owner = AutoProcessor.from_pretrained(folder)
    with conversations() as turns, answers() as asked:
        run(tasks, {"pretrained": str(folder)}, model, limit=1)
    placeholder = AutoTokenizer.from_pretrained(folder).image_token_id
    for (request, _), (prompt, _) in zip(asked, engines[0].calls[0], strict=True):
        own = own_ids(owner, turns[request.prompt], request.pictures)
        # vLLM expands the one placeholder itself.
        unexpanded = [b for a, b in pairwise([None, *own]) if not a == b == placeholder]
        assert prompt["prompt_token_ids"] == unexpanded


def test_logprobs_give_the_labels_probabilities(run, engines, monkeypatch):
    monkeypatch.setattr(backend, "_MOST_TOKENS_WITH_LOGPROBS", 18)
    results = run("climateviz_tt", limit=4, gen_kwargs="logprobs=True,max_gen_toks=9")
    expected = {"NEI": 0.75, "support": 0.25, "refute": 0}
    for sample in results["samples"]["climateviz_tt"]:
        assert sample["probabilities"] == pytest.approx(expected, abs=1e-3)
    assert [[sampling.logprobs for _, sampling in call] for call in engines[0].calls] == [
        [20] * 2
    ] * 2


def test_a_new_commit_of_a_hub_model_is_asked_again(run, engines, tiny_vlm, tmp_path, monkeypatch):
    publish = offline_hub(tmp_path, monkeypatch)
    calls = []
    for commit in "aab":
        publish("lab/model", tiny_vlm, commit)
        run(settings={"pretrained": "lab/model"}, limit=1, use_cache=str(tmp_path / "c"))
        calls.append(len(engines[0].calls))
    assert calls == [1, 0, 1]
