"""Where sharing is not proven, replies are still right, saved, and explained once."""

import types
from unittest import mock

import pytest
import torch
from accelerate import DistributedType
from cached_cases import (
    answered,
    claims,
    image,
    load,
    request,
    spy,
    stock_replies,
    without_overheads,
)

from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.engines.vlm import scheduler, support

pytestmark = pytest.mark.slow


@pytest.fixture
def lm():
    with without_overheads():
        yield load("llava")


@pytest.fixture
def warnings(monkeypatch):
    said = []
    monkeypatch.setattr(log, "warning", lambda text, *args: said.append(text % args))
    return said


def assert_stock_replies_are_saved(lm, requests):
    torch.manual_seed(0)
    expected = stock_replies(lm, requests)
    lm.cache_hook = mock.Mock()
    torch.manual_seed(0)
    assert lm.generate_until(requests, disable_tqdm=True) == expected
    saved = [call.args for call in lm.cache_hook.add_partial.call_args_list]
    assert len(saved) == len(requests)
    for each, reply in zip(requests, expected, strict=True):
        assert ("generate_until", each.args, reply) in saved


@pytest.mark.parametrize(
    ("gen_kwargs", "cause"),
    [
        ({"num_beams": 2}, "num_beams=2"),
        ({"no_repeat_ngram_size": 1}, "no_repeat_ngram_size=1"),
        ({"max_length": 70}, "max_length=70"),
    ],
)
def test_other_ways_of_decoding(lm, warnings, gen_kwargs, cause):
    requests = [request(lm, "<image>\nWell?", [image(seed)], **gen_kwargs) for seed in (0, 1)]
    assert_stock_replies_are_saved(lm, requests)
    assert len(warnings) == 1
    assert cause in warnings[0]


def suppressed_tokens(lm, monkeypatch):
    lm.model.generation_config.suppress_tokens = list(range(60))


def unknown_architecture(lm, monkeypatch):
    monkeypatch.delitem(support.FAMILIES, "llava")


def length_dependent_positions(lm, monkeypatch):
    lm.model.config.text_config.rope_parameters["rope_type"] = "longrope"


def sharded(lm, monkeypatch):
    lm.accelerator = types.SimpleNamespace(
        distributed_type=DistributedType.FSDP, unwrap_model=lambda wrapped: wrapped
    )


def private_attention(lm, monkeypatch):
    text_model = lm.model.get_decoder()
    own = type(text_model.config).from_dict(text_model.config.to_dict(), attn_implementation="sdpa")
    text_model.layers[1].self_attn.config = own


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (suppressed_tokens, "suppress_tokens"),
        (unknown_architecture, "not proven for llava"),
        (length_dependent_positions, "rotary positions"),
        (sharded, "step together"),
        (private_attention, "attention"),
    ],
)
def test_unproven_models(lm, warnings, monkeypatch, change, cause):
    change(lm, monkeypatch)
    assert_stock_replies_are_saved(lm, claims(lm, charts=1))
    assert len(warnings) == 1
    assert cause in warnings[0] and "vLLM" in warnings[0]


def with_shots(lm):
    text = "<image>\nAn example.\n<image>\nWell? "
    charts = [image(1), image(2, (50, 130))]
    return [
        request(lm, text + claim, [image(0), chart], max_gen_toks=4)
        for chart in charts
        for claim in ("It rose.", "It fell!", "It held.")
    ]


@pytest.mark.parametrize("family", ["llama4", "llava_next", "qwen3_vl", "idefics3"])
def test_any_architecture_encodes_each_image_once(family, monkeypatch):
    monkeypatch.setattr(support, "FAMILIES", {})
    lm = load(family, max_batch_size=2 if family == "qwen3_vl" else 1)
    requests = with_shots(lm)
    with spy(type(lm.model.base_model), "get_image_features") as tower:
        turns = answered(lm, requests, lambda index, reply: requests[-1 - index])
    assert tower.call_count == 1 + 3  # The first prompt as a whole, then each image.
    expected = stock_replies(lm, requests)
    assert [first.text for first, _ in turns] == expected
    assert [second.text for _, second in turns] == expected[::-1]


def depending_on_neighbours(output):
    output.pooler_output = [each + output.pooler_output[0].mean() for each in output.pooler_output]


def failing_on_one_image(output):
    if len(output.pooler_output) == 1:
        raise NotImplementedError


@pytest.mark.parametrize("quirk", [depending_on_neighbours, failing_on_one_image])
def test_features_that_differ_image_by_image_are_not_reused(quirk, monkeypatch):
    monkeypatch.setattr(support, "FAMILIES", {})
    lm = load("qwen2_vl", max_batch_size=1)
    plain, image_counts = type(lm.model.model).get_image_features, []

    def get_image_features(self, pixel_values, image_grid_thw, **options):
        image_counts.append(len(image_grid_thw))
        quirk(output := plain(self, pixel_values, image_grid_thw, **options))
        return output

    monkeypatch.setattr(type(lm.model.model), "get_image_features", get_image_features)
    requests = with_shots(lm)[2:4]
    texts = [reply.text for (reply,) in answered(lm, requests)]
    assert image_counts[-2:] == [2, 2]
    assert texts == stock_replies(lm, requests)


def test_text_and_image_requests_in_one_list(lm, warnings):
    text = [request(lm, words, None) for words in ("Is it so?", "Or is it not?")]
    assert_stock_replies_are_saved(lm, [text[0], *claims(lm, charts=1), text[1]])
    assert not warnings


def test_the_stock_path_keeps_the_batch_size(lm):
    lm.batch_size_per_gpu = 4
    with mock.patch.object(lm.model, "generate", wraps=lm.model.generate) as generate:
        lm.generate_until(claims(lm, num_beams=2, max_gen_toks=2), disable_tqdm=True)
    assert [len(call.kwargs["input_ids"]) for call in generate.call_args_list] == [4, 2]


@pytest.mark.parametrize(
    ("change", "most_rows", "sizes"),
    [
        (unknown_architecture, 99, [4, 2]),
        (unknown_architecture, 3, [4, 2, 2, 2]),
        (length_dependent_positions, 99, [1] * 6),
    ],
)
def test_an_unproven_architecture_gets_batches_that_fit(lm, monkeypatch, change, most_rows, sizes):
    change(lm, monkeypatch)
    generate, tried = lm.model.generate, []

    def cramped(**inputs):
        tried.append(len(inputs["input_ids"]))
        if tried[-1] > most_rows:
            raise torch.OutOfMemoryError
        return generate(**inputs)

    monkeypatch.setattr(lm.model, "generate", cramped)
    lm.generate_until(claims(lm, max_gen_toks=2), disable_tqdm=True)
    assert tried == sizes


@pytest.mark.parametrize(("most_rows", "last_words"), [(4, "batches of 4"), (0, "stock")])
def test_running_out_of_memory_loses_no_reply(lm, warnings, monkeypatch, most_rows, last_words):
    step = scheduler.Scheduler.step

    def cramped(self):
        if len(self) > most_rows:
            raise torch.OutOfMemoryError
        return step(self)

    monkeypatch.setattr(scheduler.Scheduler, "step", cramped)
    assert_stock_replies_are_saved(lm, claims(lm, charts=1, max_gen_toks=2) + claims(lm))
    assert last_words in warnings[-1]


@pytest.mark.parametrize("gen_kwargs", [{}, {"num_beams": 2}])
def test_an_overlong_prompt_stops_the_run_before_any_inference(lm, gen_kwargs):
    lm._max_length = 200
    requests = [*claims(lm), request(lm, "<image>" + "x" * 200, [image(0)], **gen_kwargs)]
    lm.cache_hook = mock.Mock()
    with pytest.raises(ClaimTasksError, match="context of 200 tokens"):
        lm.generate_until(requests, disable_tqdm=True)
    lm.cache_hook.add_partial.assert_not_called()
