"""What is computed once, what is held in memory, and when replies are saved."""

import string
import weakref
from unittest import mock

import pytest
import torch
from cached_cases import (
    CLAIMS,
    claims,
    counting_tokens,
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
)

from lm_eval_claimtasks.engines.layers import faster_layers
from lm_eval_claimtasks.engines.vlm import engine, model_runner, scheduler, tower
from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.requests.visuals import Visuals

pytestmark = pytest.mark.slow


def passes_made(lm, requests):
    """Through the vision tower, and how many replies were in each through the text model."""
    with (
        spy(type(lm.model.model), "get_image_features") as vision,
        spy(model_runner.ModelRunner, "logits") as text,
    ):
        sizes = []
        logits = text.side_effect
        text.side_effect = lambda self, *rows: (
            sizes.append(sum(map(len, rows))) or logits(self, *rows)
        )
        shared_replies(lm, requests)
    return vision.call_count, sizes


def endless(family, **options):
    lm = load(family, **options)
    lm.model.generation_config.eos_token_id = None
    lm.model.lm_head.weight.data[lm.eot_token_id] = 0
    return lm


def pixels_seen(lm, requests):
    with spy(type(lm.model.model), "get_image_features") as vision:
        shared_replies(lm, requests)
    return sum(call.kwargs["pixel_values"].numel() for call in vision.call_args_list)


def tokens_read(lm, requests):
    with counting_tokens() as counts:
        shared_replies(lm, requests)
    return sum(counts)


def prompt_ids(lm, each):
    context, _, extras = each.args
    return lm.processor(text=[context], images=extras["visual"])["input_ids"][0]


@pytest.mark.parametrize("family", ["idefics3", "llava", "qwen3_vl", "internvl", "gemma3"])
def test_the_vision_tower_sees_each_image_once(family):
    lm = loaded(family)
    requests = [each for each in mixed_run(lm) if len(each.args) > 2]
    images = {each.tobytes(): each for r in requests for each in r.args[2]["visual"]}.values()
    processed = lm.processor(
        text=[lm.processor.image_token * len(images)], images=list(images), return_tensors="pt"
    )
    assert pixels_seen(lm, requests) == processed["pixel_values"].numel()


def test_an_edited_image_costs_only_its_changed_tiles():
    lm = loaded("idefics3")
    original, edited = image(0, (96, 96)), image(0, (96, 96))
    edited.paste("black", (8, 8, 24, 24))
    requests = [request(lm, "<image>\nWell?", [each]) for each in (original, edited)]
    tile = 3 * 32 * 32
    assert pixels_seen(lm, requests) == (9 + 1) * tile + (1 + 1) * tile
    assert shared_replies(lm, requests) == stock_replies(lm, requests)


def test_each_distinct_prefix_is_read_once_though_tasks_take_turns():
    lm = loaded("llava")
    requests, prefixes = [], set()
    for shot in ("A shot. ", "A shot, with its table. "):
        for chart in range(1, 21):
            for claim in CLAIMS:
                text = f"<image>\n{shot * 3}<image>\nThe caption. {claim}"
                requests.append(request(lm, text, [image(0), image(chart)], max_gen_toks=1))
                ids = prompt_ids(lm, requests[-1])
                chart_start = len(ids) - ids[::-1].index(lm.image_token_id) - 16
                prefixes |= {
                    (tuple(ids[: end + 1]), end >= chart_start and chart) for end in range(len(ids))
                }
    assert tokens_read(lm, requests) == len(prefixes)
    assert pixels_seen(lm, requests) == 21 * 3 * 32 * 32


def test_a_recurrent_model_prefills_shots_and_charts_once(monkeypatch):
    lm = loaded("qwen3_5")
    shot, caption = "A long worked example. " * 4, "A long caption for the chart. " * 2
    requests = [
        request(lm, f"<image>{shot}<image>{caption}{claim}", [image(0), image(n)], max_gen_toks=1)
        for n in (1, 2, 3)
        for claim in CLAIMS
    ]
    lengths = [len(prompt_ids(lm, each)) for each in requests]
    expected = stock_replies(lm, requests)
    for prefill_tokens in (1, 8192):  # The prefix comes from an earlier pass, or from the same.
        set_limits(monkeypatch, prefill_tokens=prefill_tokens)
        assert tokens_read(lm, requests) < 0.4 * sum(lengths)
        assert shared_replies(lm, requests) == expected


def test_layers_that_share_keys_and_values_store_them_once():
    lm = loaded("gemma4")
    with spy(scheduler.Scheduler, "step") as step:
        shared_replies(lm, claims(lm, charts=1, max_gen_toks=1))
    assert list(step.call_args.args[0]._kv_cache._layers) == [0, 1]


def test_pictures_are_decoded_once_and_few_at_a_time(tmp_path, monkeypatch):
    lm = loaded("llava")
    pictures = []
    for seed in range(30):
        image(seed).save(tmp_path / f"{seed}.png")
        pictures.append(Picture.check(tmp_path / f"{seed}.png"))
    decoded, alive, decode = [], [], Picture.open

    def counted(picture):
        decoded.append(weakref.ref(result := decode(picture)))
        alive.append(sum(each() is not None for each in decoded))
        return result

    monkeypatch.setattr(Picture, "open", counted)
    requests = [
        request(lm, f"<image>\n{claim}", Visuals([picture]), max_gen_toks=4)
        for claim in CLAIMS
        for picture in pictures
    ]
    replies = shared_replies(lm, requests)
    assert len(decoded) == len(pictures)
    assert max(alive) <= 2
    assert replies[::11] == stock_replies(lm, requests[::11])


@pytest.mark.parametrize("family", ["qwen3_vl", "idefics3"])
def test_with_a_gpus_limits_many_charts_share_each_pass(family, monkeypatch):
    lm = endless(family)
    set_limits(monkeypatch, prefill_tokens=2048)
    monkeypatch.setattr(tower, "_ONE_BY_ONE_ON", None)
    requests = claims(lm, charts=48, max_gen_toks=3)
    with counting_tokens() as counts:
        vision, text = passes_made(lm, requests)
    full_passes = sum(counts) // 2048 + 1
    assert vision <= full_passes < 6
    # The later tokens ride along with the next charts, so only the last ones need steps.
    assert len(text) <= full_passes + 2


def test_text_only_and_sampled_requests_share_passes():
    lm = endless("llava")
    options = {"do_sample": True, "temperature": 0.7, "max_gen_toks": 5}
    requests = [request(lm, f"It is {n}.", None, seed=n, **options) for n in range(20)]
    assert passes_made(lm, requests) == (0, [20] * 5)


@pytest.mark.parametrize(
    ("options", "limits", "rows"),
    [
        ({}, engine.CPU_LIMITS, 32),
        ({"batch_size": "auto"}, engine.GPU_LIMITS, 80),
        ({"batch_size": 70}, engine.CPU_LIMITS, 70),
        ({"max_batch_size": 9}, engine.GPU_LIMITS, 9),
    ],
)
def test_how_many_replies_are_written_at_once(options, limits, rows, monkeypatch):
    lm = endless("llava", **options)
    set_limits(monkeypatch, limits)
    requests = [request(lm, f"<image>\nIt is {n}.", [image(0)], max_gen_toks=3) for n in range(80)]
    assert max(passes_made(lm, requests)[1]) == rows


def test_a_high_token_limit_reserves_no_memory(monkeypatch):
    lm = endless("llava")
    give_memory(monkeypatch, 4000)
    until = list(string.ascii_letters)
    requests = [
        request(lm, f"It is {n}.", None, max_gen_toks=16000, until=until) for n in range(12)
    ]
    assert passes_made(lm, requests)[1][0] == 12


def test_the_keys_and_values_stay_within_the_memory(monkeypatch):
    lm = endless("llava")
    give_memory(monkeypatch, 300)
    monkeypatch.setattr(scheduler, "_GROWTH_TOKENS", 8)
    requests = [request(lm, f"<image>\nIt is {n}.", [image(0)], max_gen_toks=30) for n in range(12)]
    with spy(scheduler.Scheduler, "step") as step:
        _, sizes = passes_made(lm, requests)
    held = step.call_args.args[0]._kv_cache._layers.values()
    assert {len(layer) for layer in held} == {300 + 1}
    assert 3 < max(sizes) < 12


def test_a_finished_reply_makes_way_for_the_next():
    lm = endless("llava", max_batch_size=4)
    lengths = [30, *[3] * 20]
    requests = [
        request(lm, f"It is {n:02}.", None, max_gen_toks=most) for n, most in enumerate(lengths)
    ]
    assert len(passes_made(lm, requests)[1]) == 30


def test_each_reply_is_saved_under_its_whole_request_before_the_run_ends():
    lm = load("llava", max_batch_size=len(CLAIMS))
    requests = claims(lm, charts=5, max_gen_toks=1)
    saved = []
    with spy(type(lm.model.model), "get_image_features") as vision:
        lm.cache_hook = mock.Mock(add_partial=lambda *args: saved.append((args, vision.call_count)))
        replies = shared_replies(lm, requests)
    for position, (each, reply) in enumerate(zip(requests, replies, strict=True)):
        assert (("generate_until", each.args, reply), position // len(CLAIMS) + 1) in saved


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    ("rows", "capability"),
    [(2, "AVX2"), (50, "AVX2"), (2, "AVX512"), (50, "AVX512"), (99, "AVX512")],
)
def test_faster_layers_compute_the_same_and_are_put_back(dtype, rows, capability, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    layer = torch.nn.Linear(32, 16, dtype=dtype).requires_grad_(False)
    inputs = torch.linspace(-1, 1, 32 * rows).to(dtype).view(1, 32, rows).transpose(1, 2)
    with faster_layers(layer):
        outputs = layer(inputs)
    assert "forward" not in vars(layer)
    torch.testing.assert_close(outputs, layer(inputs), rtol=0, atol=8 * torch.finfo(dtype).eps)


def test_a_16_bit_convolution_computes_the_same():
    layer = torch.nn.Conv2d(3, 8, 4, 4, dtype=torch.bfloat16).requires_grad_(False)
    pixels = torch.linspace(-1, 1, 3 * 16 * 16).bfloat16().view(1, 3, 16, 16)
    with faster_layers(layer):
        outputs = layer(pixels)
    torch.testing.assert_close(outputs, layer(pixels), rtol=0, atol=0.02)


@pytest.mark.parametrize("family", ["idefics3", "qwen3_vl", "gemma3"])
def test_bfloat16_agrees_on_most_first_tokens(family):
    lm = load(family, dtype="bfloat16")
    requests = claims(lm, max_gen_toks=3)
    pairs = zip(shared_replies(lm, requests), stock_replies(lm, requests), strict=True)
    assert sum(ours[:1] == theirs[:1] for ours, theirs in pairs) > len(requests) / 2
