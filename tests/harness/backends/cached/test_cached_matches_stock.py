"""In float32 the shared path gives the stock backend's replies, on every accepted family."""

import dataclasses
from functools import cache

import numpy as np
import pytest
import tiny_models
import torch
from cached_cases import (
    CLAIMS,
    answered,
    claims,
    give_memory,
    image,
    load,
    loaded,
    mixed_run,
    request,
    set_limits,
    shared_replies,
    spy,
    stock_replies,
    without_overheads,
)

from lm_eval_claimtasks.engines.vlm import (
    attention,
    gemma,
    kv_cache,
    prompter,
    recurrent,
    scheduler,
    sequences,
    support,
    text_model,
    tower,
)
from lm_eval_claimtasks.harness.backends import stock_generation

pytestmark = pytest.mark.slow
every_family = pytest.mark.parametrize("family", tiny_models.FAMILIES)


@cache
def reference(family):
    lm = loaded(family)
    requests = mixed_run(lm)
    return lm, requests, stock_replies(lm, requests)


def test_every_accepted_architecture_has_a_tiny_model():
    configs = [make()[0] for make in tiny_models.FAMILIES.values()]
    tested = {(config.model_type, config.text_config.model_type) for config in configs}
    families = support.FAMILIES.items()
    assert tested == {(name, text) for name, family in families for text in family.text_types}


@every_family
def test_a_mixed_run(family):
    lm, requests, expected = reference(family)
    assert len(set(expected)) > len(expected) / 2
    assert shared_replies(lm, requests) == expected


@every_family
def test_a_mixed_run_with_little_memory(family, monkeypatch):
    lm, requests, expected = reference(family)
    give_memory(monkeypatch, 600)
    set_limits(monkeypatch, prefill_tokens=150)
    monkeypatch.setattr(scheduler, "_GROWTH_TOKENS", 4)
    monkeypatch.setattr(attention, "_BLOCK_QUERIES", 31)
    assert shared_replies(lm, requests) == expected


@pytest.mark.parametrize("family", ["llava", "qwen3_vl", "gemma3", "qwen3_5"])
def test_replies_that_outgrow_the_memory_are_preempted_and_resume(family, monkeypatch):
    lm = load(family)
    lm.model.generation_config.eos_token_id = None
    options = {"do_sample": True, "temperature": 0.5, "repetition_penalty": 1.2, "max_gen_toks": 40}
    requests = [request(lm, "<image>\nWell?", [image(n % 3)], seed=n, **options) for n in range(6)]
    give_memory(monkeypatch, 230, states=12)
    monkeypatch.setattr(scheduler, "_GROWTH_TOKENS", 3)
    with spy(kv_cache.KVCache, "place") as place:
        assert shared_replies(lm, requests) == stock_replies(lm, requests)
    assert sum(len(call.args[1]) for call in place.call_args_list) > len(requests)


def test_a_lone_reply_may_outgrow_the_memory(monkeypatch):
    lm, requests, expected = reference("llava")
    give_memory(monkeypatch, 10)
    monkeypatch.setattr(scheduler, "_GROWTH_TOKENS", 4)
    assert shared_replies(lm, requests[:4]) == expected[:4]


@pytest.mark.parametrize("family", ["idefics3", "smolvlm", "llava", "internvl", "gemma3"])
def test_tiles_encoded_together_as_on_a_gpu(family, monkeypatch):
    lm, requests, expected = reference(family)
    monkeypatch.setattr(tower, "_ONE_BY_ONE_ON", None)
    assert shared_replies(lm, requests) == expected


@pytest.mark.parametrize(
    "family", ["idefics3", "llava", "qwen3_vl", "internvl", "gemma3", "qwen3_5"]
)
def test_no_chat_template(family):
    lm = load(family, image_string="<start_of_image>" if family == "gemma3" else None)
    requests = claims(lm, chat=False)
    # Prompts that end inside the image, or where another goes on.
    requests += [request(lm, text, [image(0)], chat=False) for text in ("<image>", "<image>\n") * 2]
    requests += [request(lm, text, None, chat=False) for text in ("It rose.", "<s>It rose.", "I")]
    assert shared_replies(lm, requests) == stock_replies(lm, requests)


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1.5},
        {"temperature": 2, "top_p": 0.6, "top_k": 0},
        {"temperature": 3.0, "top_k": 3, "repetition_penalty": 1.3},
        {"temperature": 1.0, "min_p": 0.2, "typical_p": 0.8},
    ],
)
def test_a_draw_is_stocks_with_that_seed_whatever_its_neighbours(options):
    lm = loaded("qwen3_vl")
    options = options | {"do_sample": True, "temperature": float(options["temperature"])}
    requests = [
        request(lm, text, images, seed=seed, **options)
        for text, images in (("<image>\nWell?", [image(0)]), ("Well?", None))
        for seed in range(3)
    ]
    expected = stock_replies(lm, requests)
    assert len(set(expected)) > len(expected) / 2
    assert shared_replies(lm, claims(lm) + requests[::-1])[: -len(requests) - 1 : -1] == expected
    assert shared_replies(lm, requests[1:2]) == expected[1:2]


def test_draws_without_a_seed_differ_and_follow_the_harnesss_seed():
    lm = loaded("llava")
    requests = [request(lm, "Well?", None, do_sample=True, temperature=1.5)] * 3
    runs = []
    for seed in (0, 0, 1):
        torch.manual_seed(seed)
        runs.append(shared_replies(lm, requests))
    assert runs[0] == runs[1] != runs[2]
    assert len(set(runs[0])) == 3


@pytest.mark.parametrize("options", [{"add_bos_token": False}, {"think_end_token": "J"}])
def test_the_stock_text_options(options):
    lm, plain = load("llava", **options), loaded("llava")
    requests = [request(lm, claim, None, max_gen_toks=30) for claim in CLAIMS]
    assert shared_replies(lm, requests) == stock_replies(lm, requests)
    assert shared_replies(lm, requests) != shared_replies(plain, requests)


def test_finish_reasons_and_token_counts_are_stocks():
    lm, requests, expected = reference("qwen2_vl")
    requests = [*requests[:2], *requests[-3:], *claims(lm, 1, until=[expected[0][-1], "e"])]
    with without_overheads():
        counted = [stock_generation.stock_replies(lm, [each]) for each in requests]
    assert answered(lm, requests) == counted
    assert {reply.finish_reason for (reply,) in counted} == {"stop", "length"}


def test_stop_strings():
    lm = loaded("qwen2_5_vl")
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
    lm = loaded("llava")
    first = image(0).quantize(8)
    second = first.copy()
    second.putpalette(first.getpalette()[::-1])
    requests = [request(lm, "<image>\nWell?", [each]) for each in (first, second)]
    one, other = shared_replies(lm, requests)
    assert [one, other] == stock_replies(lm, requests)
    assert one != other


def _alter_prompts(monkeypatch, **fields):
    tokenise = prompter.Prompter._tokenise

    def altered(*args):
        prompt = tokenise(*args)
        return dataclasses.replace(prompt, **{name: make(prompt) for name, make in fields.items()})

    monkeypatch.setattr(prompter.Prompter, "_tokenise", altered)


def flat_positions(monkeypatch):
    _alter_prompts(monkeypatch, positions=lambda prompt: np.tile(np.arange(len(prompt)), (3, 1)))


def causal_images(monkeypatch):
    for kind in (gemma.Gemma3TextModel, gemma.Gemma4TextModel):
        monkeypatch.setattr(kind, "_has_two_way_images", lambda self, window: False)


def two_way_images_in_every_layer(monkeypatch):
    monkeypatch.setattr(gemma.Gemma4TextModel, "_has_two_way_images", lambda self, window: True)


def recurrent_states_not_copied(monkeypatch):
    stack = recurrent._stack
    start = sequences.Checkpoint(0)
    monkeypatch.setattr(recurrent, "_stack", lambda layer, rows: stack(layer, [start] * len(rows)))


def images_confused(monkeypatch):
    _alter_prompts(monkeypatch, content_ids=lambda prompt: prompt.content_ids.clip(min=-1))


def reply_one_position_late(monkeypatch):
    right = sequences.TokenSequence.newest_position
    monkeypatch.setattr(
        sequences.TokenSequence, "newest_position", lambda self: [n + 1 for n in right(self)]
    )


def window_one_too_wide(monkeypatch):
    right = text_model.AttentionCall

    def widened(*args):
        call = right(*args)
        return dataclasses.replace(call, window=call.window and call.window + 1)

    monkeypatch.setattr(text_model, "AttentionCall", widened)


def prefixes_not_copied(monkeypatch):
    store = kv_cache.KVCache.update
    monkeypatch.setattr(kv_cache.KVCache, "update", lambda *args: store(*args[:-1], None))
    monkeypatch.setattr(
        kv_cache.KVCache, "_empty_layer", lambda _, like: like.new_zeros(9999, *like.shape[1:])
    )


@pytest.mark.parametrize(
    ("family", "fault"),
    [
        *((family, reply_one_position_late) for family in tiny_models.FAMILIES),
        *((family, flat_positions) for family in ("qwen2_vl", "qwen3_vl", "qwen3_5", "glm4v")),
        ("gemma3", causal_images),
        ("gemma4_large", causal_images),
        ("gemma4_large", two_way_images_in_every_layer),
        ("gemma4", window_one_too_wide),
        ("qwen3_5", recurrent_states_not_copied),
        ("gemma3", window_one_too_wide),
        ("llava_mistral", window_one_too_wide),
        ("idefics3", images_confused),
        ("internvl", prefixes_not_copied),
    ],
)
def test_the_comparison_notices_a_fault(family, fault, monkeypatch):
    lm, requests, expected = reference(family)
    fault(monkeypatch)
    assert shared_replies(lm, requests) != expected
