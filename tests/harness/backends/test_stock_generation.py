"""The stock generation loop against lm_eval's `generate_until` and transformers' `generate`.

These are also the contract tests of `adapter/local_models.py` and `adapters/decoding_loop.py`.
"""

from dataclasses import replace

import pytest
import torch
import transformers as hf
from cached_cases import image, model_folder
from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.models.huggingface import HFLM
from local_cases import text_model

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.engines.adapters.processors import predicted_image_tokens
from lm_eval_claimtasks.harness.adapter import local_models
from lm_eval_claimtasks.harness.backends.stock_generation import stock_batches
from lm_eval_claimtasks.harness.requests.request import Request

TEXTS = ["It rose.", "Nothing fell below zero in the winter after 1990!", "It rose in winter."]
SAMPLED = {"do_sample": True, "temperature": 1.5}


@pytest.fixture(scope="module")
def lm():
    return HFMultimodalLM(model_folder("llava"), device="cpu", dtype="float32")


@pytest.fixture(autouse=True)
def _no_garbage_collection(monkeypatch):
    monkeypatch.setattr("gc.collect", lambda: 0)  # Stock's, after each batch, takes most time.


def instances(images, **settings):
    settings = {"until": [], "max_gen_toks": 10, **settings}
    arguments = [(text, settings) for text in TEXTS]
    if images:
        arguments = [(f"<image>{t}", settings, {"visual": [image(len(t))]}) for t in TEXTS]
    return [Instance("generate_until", {}, each, 0) for each in arguments]


def seeded(request, seed):
    prompt, settings, *images = request.args
    return replace(request, arguments=(prompt, settings | {"seed": seed}, *images))


def replies(lm, requests, size):
    return [reply for _, reply in sorted(stock_batches(lm, requests, size))]


def alone(lm, request, seed):
    torch.manual_seed(seed)
    return lm.generate_until([request], disable_tqdm=True)[0]


@pytest.mark.parametrize(
    ("images", "settings"),
    [
        (True, {}),
        (True, SAMPLED),
        (False, {"temperature": 1.5, "top_p": 0.8, "top_k": 30, "min_p": 0.01}),
        (False, SAMPLED | {"repetition_penalty": 1.6}),
        (False, SAMPLED | {"until": list("abcdefghij")}),
        (False, SAMPLED | {"num_beams": 2}),
    ],
)
def test_each_row_gets_the_reply_that_stock_gives_it_alone(lm, images, settings):
    requests = instances(images, **settings)
    with_seeds = [seeded(request, seed) for seed, request in enumerate(requests)]
    batched = replies(lm, with_seeds, 3)
    assert [each.text for each in batched] == [alone(lm, r, n) for n, r in enumerate(requests)]
    assert batched == replies(lm, with_seeds, 1)  # Token counts and finish reasons too.


def test_padding_is_not_penalised_as_a_repetition(tmp_path):
    lm = HFLM(str(text_model(tmp_path)), device="cpu", dtype="float32")
    request = instances(False)[0]
    lm.tokenizer.pad_token = alone(lm, request, 0)[0]  # The token that the model likes best.
    settings = SAMPLED | {"top_k": 1, "repetition_penalty": 9.0, "max_gen_toks": 1}
    requests = [seeded(each, 0) for each in instances(False, **settings)]
    assert replies(lm, requests, 3) == replies(lm, requests, 1)


def test_an_encoder_decoder_model(lm):
    sizes = {"d_model": 16, "d_ff": 16, "d_kv": 8, "num_layers": 1, "num_heads": 2}
    torch.manual_seed(0)
    config = hf.T5Config(vocab_size=len(lm.tokenizer), decoder_start_token_id=0, **sizes)
    t5 = HFLM(hf.T5ForConditionalGeneration(config), tokenizer=lm.tokenizer, backend="seq2seq")
    requests = instances(False, **SAMPLED)
    batched = replies(t5, [seeded(request, 1) for request in requests], 3)
    assert max(each.usage.completion_tokens for each in batched) == 10
    for request, reply in zip(requests, batched, strict=True):
        # Stock adds the prompt's length to the limit, and shows this decoder's start token.
        assert alone(t5, request, 1)[1:].startswith(reply.text.rstrip("\ufffd"))


@pytest.mark.parametrize("settings", [{}, {"temperature": 2.0, "repetition_penalty": 1.5}])
def test_logprobs_are_the_models_own_before_any_sampling_setting(lm, settings):
    decoding = Decoding.read({"max_gen_toks": 6}, {"logprobs": True, **settings})
    requests = [Request.of({}, text, decoding).seeded() for text in TEXTS]
    for text, reply in zip(TEXTS, replies(lm, requests, 3), strict=True):
        assert reply.text and "".join(token.text for token in reply.tokens) == reply.text
        ids = lm.tok_encode(text)
        for token in reply.tokens:
            with torch.no_grad():
                own = lm.model(torch.tensor([ids])).logits[0, -1].log_softmax(-1)
            top = own.topk(20)
            assert [value for _, value in token.top_logprobs] == pytest.approx(top.values, abs=1e-4)
            assert token.top_logprobs[0][0] == lm.tok_decode(top.indices[:1])
            if not token.text.isalnum():  # A stray byte, whose id the text does not tell.
                break
            ids += lm.tok_encode(token.text, add_special_tokens=False)
            assert token.logprob == pytest.approx(own[ids[-1]].item(), abs=1e-4)


def test_an_automatic_batch_size(tmp_path):
    settings = {"batch_size": "auto", "max_batch_size": 3, "max_length": 16}
    assert local_models.batch_size(HFLM(str(text_model(tmp_path)), device="cpu", **settings)) == 3


def test_a_processor_predicts_its_image_tokens():
    processor = hf.AutoProcessor.from_pretrained(model_folder("qwen2_vl"))
    ids = processor(text=processor.image_token, images=image(0, (120, 40)))["input_ids"][0]
    count = list(ids).count(processor.image_token_id)
    assert predicted_image_tokens(processor, (120, 40)) == count > 1
