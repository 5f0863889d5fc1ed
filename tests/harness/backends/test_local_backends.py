"""What local models are asked and what they say of their replies, on tiny real models."""

import json
import os
import shutil

import pytest
from local_cases import answers
from support import about, command, edit_json, evaluate, own_task

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.backends.base import Backend

pytestmark = pytest.mark.slow
TASK = "climateviz_ct"
BACKENDS = ["hf-multimodal", "hf-multimodal-cached"]


@pytest.fixture
def run(generated, tiny_vlm):
    def run(tasks=TASK, model=BACKENDS[0], folder=tiny_vlm, settings="", gen_kwargs="", **more):
        more = {"limit": 2, "gen_kwargs": f"max_tokens=5,{gen_kwargs}", "device": "cpu", **more}
        arguments = f"pretrained={folder},{settings}"
        return evaluate(None, generated, tasks, model=model, model_args=arguments, **more)

    return run


@pytest.fixture
def asked(monkeypatch):
    """How many requests each run put to its model."""
    counts, stock = [], Backend.ask
    monkeypatch.setattr(Backend, "ask", lambda b, r, d: counts.append(len(r)) or stock(b, r, d))
    return counts


def facts(results):
    lines = [line for task in sorted(results["samples"]) for line in results["samples"][task]]
    return [(line["resps"], line["finish_reason"], line["usage"]) for line in lines]


def test_stock_and_cached_give_the_same_counts_and_reasons_in_any_batch(run):
    tasks, more = "climateviz_ctt,climateviz_tt,sciclaimeval_val", {"limit": 5}
    alone = run(tasks, settings="dtype=float32", **more)
    assert facts(alone) == facts(run(tasks, settings="dtype=float32", batch_size=4, **more))
    assert facts(alone) == facts(run(tasks, BACKENDS[1], settings="dtype=float32", **more))
    assert ("length", 5) in {(reason, u["completion_tokens"]) for _, reason, u in facts(alone)}
    assert about(alone, "climateviz_ctt")["decoding"]["max_gen_toks"] == 5


def test_new_weights_or_another_type_get_no_old_reply(run, tiny_vlm, tmp_path, asked):
    folder = shutil.copytree(tiny_vlm, tmp_path / "model")
    more = {"folder": folder, "use_cache": str(tmp_path / "c")}
    run(**more), run(**more), run(model=BACKENDS[1], batch_size=2, **more)
    assert asked == [2]
    os.utime(folder / "model.safetensors")
    run(**more), run(settings="dtype=bfloat16", **more)
    assert asked == [2, 2, 2]


def test_a_model_that_is_being_trained_gets_no_old_reply(generated, tiny_vlm, tmp_path, asked):
    from lm_eval.models.hf_vlms import HFMultimodalLM

    lm = HFMultimodalLM(str(tiny_vlm), device="cpu")
    more = {"limit": 1, "gen_kwargs": "max_gen_toks=2", "use_cache": str(tmp_path / "c")}
    for step in (0, 0, 0.01):
        next(lm.model.parameters()).data.view(-1)[3] += step
        evaluate(None, generated, TASK, model=lm, **more)
    assert asked == [1, 1]


@pytest.mark.parametrize("model", BACKENDS)
def test_a_temperature_samples_by_its_seed_and_repeats_differ(run, tmp_path, model):
    def draws(seed):
        results = run(own_task(tmp_path, "repeats: 3"), model, gen_kwargs=f"temperature=9,{seed}")
        return results["samples"][TASK][0]["resps"][0]

    first = draws("seed=1")
    assert len(set(first)) == 3 and draws("seed=1") == first != draws("seed=2")


def test_enable_thinking_reaches_a_template_that_reads_it(run, tiny_vlm, tmp_path):
    with pytest.raises(ClaimTasksError, match="(?s)does not read.*enable_thinking"):
        run(settings="enable_thinking=False")
    folder = shutil.copytree(tiny_vlm, tmp_path / "model")
    with (folder / "chat_template.jinja").open("a") as template:
        template.write("{% if enable_thinking is false %} no thinking{% endif %}")
    results = run(folder=folder, settings="enable_thinking=False")
    assert results["samples"][TASK][0]["arguments"][0][0].endswith("no thinking")
    assert "enable_thinking:false" in about(results, TASK)["signature"]
    assert json.dumps(about(results, TASK)["choices"]).count("enable_thinking false") == 1


@pytest.mark.parametrize(
    ("gen_kwargs", "cure"),
    [("top_p=0.9", "no effect at temperature 0"), ("reasoning_effort=low", "does not have")],
)
def test_a_setting_that_a_local_model_would_ignore_is_refused(run, gen_kwargs, cure):
    with pytest.raises(ClaimTasksError, match=cure):
        run(gen_kwargs=gen_kwargs)


def test_the_backends_own_resizing_is_a_departure(run):
    assert (
        "images resized: image_max_side 16"
        in about(run(settings="image_max_side=16"), TASK)["notes"]
    )


def test_a_sampled_reply_depends_on_its_own_seed_alone(run, tmp_path):
    task = own_task(tmp_path, "repeats: 2")
    more = {"settings": "dtype=float32", "gen_kwargs": "temperature=1.5,top_p=0.9", "limit": 3}
    alone = facts(run(task, **more))
    assert alone == facts(run(task, batch_size=4, **more)) == facts(run(task, BACKENDS[1], **more))


def test_logprobs_reach_the_reply_and_change_no_text(run):
    with answers() as asked:
        scored = run(gen_kwargs="logprobs=True", settings="dtype=float32", batch_size=2)
    assert facts(scored) == facts(run(settings="dtype=float32"))
    for _, reply in asked:
        assert reply.text and "".join(token.text for token in reply.tokens) == reply.text


def test_a_chat_api_run_imports_neither_torch_nor_vllm():
    code = (
        "import sys;"
        "from lm_eval.models.openai_completions import LocalChatCompletion as LM;"
        "from lm_eval_claimtasks.harness.backends.choice import Invocation, backend_for;"
        "print(type(backend_for(LM(model='m'), Invocation())), {'torch', 'vllm'} & {*sys.modules})"
    )
    assert command("python", "-c", code).stdout.endswith("APIBackend'> set()\n")


@pytest.mark.parametrize("model", BACKENDS)
def test_the_models_own_token_limit_gives_way_to_the_tasks(run, tiny_vlm, tmp_path, model):
    folder = shutil.copytree(tiny_vlm, tmp_path / "model")
    edit_json(folder / "generation_config.json", lambda config: config.update(max_new_tokens=2))
    ((_, reason, usage),) = facts(run(model=model, folder=folder, limit=1))
    assert (reason, usage["completion_tokens"]) == ("length", 5)
