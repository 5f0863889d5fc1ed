"""The contract with real vLLM. It needs an environment of its own: see docs/local-backends.md."""

import json
import math
from importlib.util import find_spec
from pathlib import Path

import pytest
from local_cases import answers, conversations, own_ids
from PIL import Image
from support import evaluate

from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.harness.adapter.vllm_engine import sampling_params

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not find_spec("vllm"), reason="vLLM is not installed"),
]
MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
ONE_TILE = {"do_image_splitting": False}


@pytest.fixture(scope="module")
def lm(tmp_path_factory):
    """SmolVLM's template writes its BOS. With this tokenizer, which adds one, it is like Gemma."""
    from huggingface_hub import hf_hub_download
    from lm_eval.models.vllm_vlms import VLLM_VLM
    from tokenizers import Tokenizer, processors

    folder = tmp_path_factory.mktemp("adds_bos")
    for file in Path(hf_hub_download(MODEL, "model.safetensors")).parent.iterdir():
        if file.name not in ("tokenizer.json", "tokenizer_config.json"):
            (folder / file.name).symlink_to(file)
    config = json.loads(Path(hf_hub_download(MODEL, "tokenizer_config.json")).read_text())
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    core, bos = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")), config["bos_token"]
    core.post_processor = processors.TemplateProcessing(
        single=f"{bos} $A", special_tokens=[(bos, core.token_to_id(bos))]
    )
    core.save(str(folder / "tokenizer.json"))
    settings = {"max_model_len": 2048, "enforce_eager": True, "mm_processor_kwargs": ONE_TILE}
    return VLLM_VLM(str(folder), max_images=1, max_num_seqs=8, **settings)


@pytest.fixture
def results(lm, monkeypatch):
    """vLLM's own result for each prompt."""
    seen, stock = [], lm.model.generate

    def generate(prompts, **more):
        outputs = stock(prompts, **more)
        seen.extend(outputs)
        return outputs

    monkeypatch.setattr(lm.model, "generate", generate)
    return seen


def test_ids_follow_ups_and_logprobs(lm, generated, results):
    # Each first reply stops at once, with no label, and so is followed up.
    settings = {"max_gen_toks": 8, "logprobs": True, "until": ["e", "."]}
    with answers() as answered, conversations() as turns:
        tasks = "climateviz_ct,climateviz_tt"
        run = evaluate(None, generated, tasks, model=lm, limit=2, gen_kwargs=settings)
    bos = lm.tokenizer.bos_token_id
    assert lm.processor.tokenizer.encode("") == [bos]
    processor = type(lm.processor).from_pretrained(lm.model_args["model"], **ONE_TILE)
    for (request, reply), result in zip(answered, results, strict=True):
        own = own_ids(processor, turns[request.prompt], request.pictures)
        assert list(result.prompt_token_ids) == own
        assert result.prompt_token_ids[0] == bos != result.prompt_token_ids[1]
        assert reply.usage.prompt_tokens == len(result.prompt_token_ids)
        assert "".join(token.text for token in reply.tokens) == reply.text
        for token in reply.tokens:
            assert len(token.top_logprobs) == 20 and token.logprob == token.top_logprobs[0][1]
            assert sum(math.exp(logprob) for _, logprob in token.top_logprobs) < 1.001
        if request.follows:
            assert result.num_cached_tokens > 0
    assert any(request.follows and request.pictures for request, _ in answered)
    assert any(reply.tokens for _, reply in answered)
    assert any(sample["follow_up"] is not None for sample in run["samples"]["climateviz_ct"])


def test_labels_get_probabilities(lm, generated):
    settings = "max_gen_toks=24,logprobs=True"
    run = evaluate(None, generated, "climateviz_ct", model=lm, limit=4, gen_kwargs=settings)
    found = [sample["probabilities"] for sample in run["samples"]["climateviz_ct"]]
    assert any(found)
    assert all(sum(each.values()) == pytest.approx(1) for each in found if each)


def test_a_seed_repeats_its_draws_and_the_limit_is_reported(lm, generated):
    def draws(seed):
        settings = f"max_gen_toks=4,min_tokens=4,temperature=2,seed={seed}"
        run = evaluate(None, generated, "climateviz_tt", model=lm, limit=2, gen_kwargs=settings)
        samples = run["samples"]["climateviz_tt"]
        assert {sample["finish_reason"] for sample in samples} == {"length"}
        return [sample["resps"] for sample in samples]

    assert draws(1) == draws(1) != draws(2)


@pytest.mark.parametrize("settings", ["temperature=9", "reasoning_effort=low"])
def test_a_setting_that_vllm_refuses_gets_a_short_error(lm, generated, settings):
    with pytest.raises(ClaimTasksError, match="vLLM refuses"):
        evaluate(None, generated, "climateviz_tt", model=lm, limit=1, gen_kwargs=settings)


def test_the_harness_alone_would_send_two_bos(lm):
    prompt = lm.apply_chat_template([{"role": "user", "content": "<image>"}])
    inputs = lm.tok_batch_multimodal_encode([prompt], [[Image.new("RGB", (64, 64))]])
    (result,) = lm.model.generate(inputs, sampling_params(lm, {"max_gen_toks": 1}, False))
    assert list(result.prompt_token_ids[:2]) == [lm.tokenizer.bos_token_id] * 2
