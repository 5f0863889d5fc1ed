"""In float32 the shared path gives the stock backend's replies, on every accepted family."""

import dataclasses
from functools import cache

import pytest
import tiny_models
import torch
from cached_cases import claims, image, load, mixed_run, request, shared_replies, stock_replies

from lm_eval_claimtasks.harness.cached import batch, decoder, engine, prefill, replies, support

every_family = pytest.mark.parametrize("family", tiny_models.FAMILIES)


@cache
def reference(family):
    lm = load(family)
    requests = mixed_run(lm)
    return lm, requests, stock_replies(lm, requests)


def test_every_accepted_architecture_has_a_tiny_model():
    configs = [make()[0] for make in tiny_models.FAMILIES.values()]
    tested = {(config.model_type, config.text_config.model_type) for config in configs}
    families = support.FAMILIES.items()
    assert tested == {(name, text) for name, family in families for text in family.text_models}


@every_family
def test_a_mixed_run(family):
    lm, requests, expected = reference(family)
    assert len(set(expected)) > len(expected) / 2
    assert shared_replies(lm, requests) == expected


@every_family
def test_a_mixed_run_with_little_memory(family, monkeypatch):
    lm, requests, expected = reference(family)
    monkeypatch.setattr(engine, "_BYTES_ELSEWHERE", 600 * decoder.Decoder(lm.model).bytes_per_token)
    monkeypatch.setattr(prefill, "_PASS_TOKENS", 40)
    monkeypatch.setattr(batch, "_SPARE_TOKENS", 2)
    monkeypatch.setattr("lm_eval_claimtasks.harness.cached.tree._BLOCK", 11)
    assert shared_replies(lm, requests) == expected


@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "internvl"])
def test_tiles_encoded_together_as_on_a_gpu(family, monkeypatch):
    lm, requests, expected = reference(family)
    untiled = dataclasses.replace(support.FAMILIES[family], tile_axis=None)
    monkeypatch.setitem(support.FAMILIES, family, untiled)
    assert shared_replies(lm, requests) == expected


@pytest.mark.parametrize("family", ["idefics3", "llava", "qwen3_vl", "internvl", "gemma3"])
def test_no_chat_template(family):
    lm = load(family, image_string="<start_of_image>" if family == "gemma3" else None)
    requests = claims(lm, chat=False)
    # Prompts that end inside the image, or where another goes on.
    requests += [request(lm, text, [image(0)], chat=False) for text in ("<image>", "<image>\n") * 2]
    assert shared_replies(lm, requests) == stock_replies(lm, requests)


def test_stop_strings():
    lm = load("qwen2_5_vl")
    whole = shared_replies(lm, claims(lm))
    stops = [whole[0][3:5], whole[-1][6]], whole[1][2], [""]
    requests = [each for until in stops for each in claims(lm, until=until)]
    cut = shared_replies(lm, requests)
    assert cut == stock_replies(lm, requests)
    assert len(cut[0]) <= 3 < len(whole[0])


@pytest.mark.parametrize("name", ["repetition_penalty", "eos_token_id", "max_new_tokens"])
def test_the_models_generation_config(name):
    lm = load("qwen2_vl")
    requests = claims(lm)
    plain = shared_replies(lm, requests)
    ends = [lm.eot_token_id, *lm.tokenizer.convert_tokens_to_ids([plain[0][4], plain[-1][2]])]
    value = {"repetition_penalty": 1.6, "eos_token_id": ends, "max_new_tokens": 5}[name]
    lm.model.generation_config.update(**{name: value}, do_sample=True, top_k=1, temperature=0.1)
    requests += claims(lm, charts=1, repetition_penalty=1.0)
    changed = shared_replies(lm, requests)
    assert changed == stock_replies(lm, requests)
    assert changed[: len(plain)] != plain


@pytest.mark.parametrize(
    "options", [{"image_max_side": 40}, {"max_images": 1}, {"interleave": False}]
)
def test_the_stock_image_options(options):
    lm = load("qwen2_vl", **options)
    requests = [request(lm, "Which? <image> or <image>", [image(i), image(2)]) for i in (0, 1)]
    assert shared_replies(lm, requests) == stock_replies(lm, requests)


def test_palette_images_with_equal_bytes_are_told_apart():
    lm = load("llava")
    first = image(0).quantize(8)
    second = first.copy()
    second.putpalette(first.getpalette()[::-1])
    requests = [request(lm, "<image>\nWell?", [each]) for each in (first, second)]
    one, other = shared_replies(lm, requests)
    assert [one, other] == stock_replies(lm, requests)
    assert one != other


def _alter_prompts(monkeypatch, **fields):
    tokenise = engine.tokenise

    def altered(*args):
        prompt = tokenise(*args)
        return dataclasses.replace(prompt, **{name: make(prompt) for name, make in fields.items()})

    monkeypatch.setattr(engine, "tokenise", altered)


def flat_positions(monkeypatch):
    _alter_prompts(monkeypatch, positions=lambda prompt: torch.arange(len(prompt)).expand(3, -1))


def causal_images(monkeypatch):
    _alter_prompts(monkeypatch, reach=lambda prompt: torch.arange(len(prompt)))


def images_confused(monkeypatch):
    _alter_prompts(monkeypatch, marks=lambda prompt: prompt.marks.clamp(min=-1))


def reply_one_position_late(monkeypatch):
    right = replies.Reply.position.fget
    late = property(lambda reply: [axis + 1 for axis in right(reply)])
    monkeypatch.setattr(replies.Reply, "position", late)


def window_one_too_wide(monkeypatch):
    layer = decoder.Layer
    monkeypatch.setattr(
        decoder, "Layer", lambda *args: layer(*args[:-1], args[-1] and args[-1] + 1)
    )


def rows_unmasked(monkeypatch):
    attend = batch.scaled_dot_product_attention
    monkeypatch.setattr(
        batch, "scaled_dot_product_attention", lambda *args, **named: attend(*args[:3], **named)
    )


@pytest.mark.parametrize(
    ("family", "fault"),
    [
        *((family, reply_one_position_late) for family in tiny_models.FAMILIES),
        *((family, flat_positions) for family in ("qwen2_vl", "qwen2_5_vl", "qwen3_vl")),
        ("gemma3", causal_images),
        ("gemma3", window_one_too_wide),
        ("llava_mistral", window_one_too_wide),
        ("idefics3", images_confused),
        ("internvl", rows_unmasked),
    ],
)
def test_the_comparison_notices_a_fault(family, fault, monkeypatch):
    lm, requests, expected = reference(family)
    fault(monkeypatch)
    assert shared_replies(lm, requests) != expected
