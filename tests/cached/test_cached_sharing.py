"""What is computed once, what is held in memory, and when replies are saved."""

import weakref
from unittest import mock

import pytest
import torch
from cached_cases import (
    CLAIMS,
    claims,
    image,
    load,
    mixed_run,
    request,
    shared_replies,
    stock_replies,
)

from lm_eval_claimtasks.files.images import Picture
from lm_eval_claimtasks.harness.cached import batch, cpu, decoder, engine
from lm_eval_claimtasks.harness.visuals import Visuals


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def pixels_seen(lm, requests):
    with spy(type(lm.model.model), "get_image_features") as tower:
        shared_replies(lm, requests)
    return sum(call.kwargs["pixel_values"].numel() for call in tower.call_args_list)


def tokens_read(lm, requests):
    with spy(decoder.Decoder, "embed") as embed:
        shared_replies(lm, requests)
    return sum(len(call.args[1]) for call in embed.call_args_list)


def prompt_ids(lm, each):
    context, _, extras = each.args
    return lm.processor(text=[context], images=extras["visual"])["input_ids"][0]


@pytest.mark.parametrize("family", ["idefics3", "llava", "qwen3_vl", "internvl", "gemma3"])
def test_the_vision_tower_sees_each_image_once(family):
    lm = load(family)
    requests = mixed_run(lm)
    images = {each.tobytes(): each for r in requests for each in r.args[2]["visual"]}.values()
    processed = lm.processor(
        text=[lm.processor.image_token * len(images)], images=list(images), return_tensors="pt"
    )
    assert pixels_seen(lm, requests) == processed["pixel_values"].numel()


def test_an_edited_image_costs_only_its_changed_tiles():
    lm = load("idefics3")
    original, edited = image(0, (96, 96)), image(0, (96, 96))
    edited.paste("black", (8, 8, 24, 24))
    requests = [request(lm, "<image>\nWell?", [each]) for each in (original, edited)]
    tile = 3 * 32 * 32
    assert pixels_seen(lm, requests) == (9 + 1) * tile + (1 + 1) * tile
    assert shared_replies(lm, requests) == stock_replies(lm, requests)


def test_each_distinct_prefix_is_read_once_though_tasks_take_turns():
    lm = load("llava")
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


def test_pictures_are_decoded_once_and_few_at_a_time(tmp_path, monkeypatch):
    lm = load("llava")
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


@pytest.mark.parametrize(("max_batch_size", "tokens", "rows"), [(5, 10**6, 5), (64, 700, 3)])
def test_many_claims_on_one_chart_stay_within_the_limits(max_batch_size, tokens, rows, monkeypatch):
    lm = load("llava", max_batch_size=max_batch_size)
    budget = tokens * decoder.Decoder(lm.model).bytes_per_token
    monkeypatch.setattr(engine, "_BYTES_ELSEWHERE", budget)
    held, step = [], batch.Batch.step

    def measured(self):
        step(self)
        held.append((len(self.replies), sum(layer.nbytes for layer in self._layers)))

    monkeypatch.setattr(batch.Batch, "step", measured)
    requests = [request(lm, f"<image>\nIt is {n}.", [image(0)], max_gen_toks=5) for n in range(70)]
    assert shared_replies(lm, requests)[::9] == stock_replies(lm, requests[::9])
    assert max(count for count, _ in held) == rows
    assert max(size for _, size in held) <= budget


def test_long_replies_about_different_charts_are_written_together():
    lm = load("llava")
    lm.model.generation_config.eos_token_id = None
    requests = [request(lm, "<image>\nWell?", [image(n)], max_gen_toks=30) for n in range(8)]
    with spy(batch.Batch, "step") as step:
        shared_replies(lm, requests)
    assert step.call_count < 30 + len(requests)


def test_each_reply_is_saved_under_its_whole_request_before_the_run_ends():
    lm = load("llava")
    requests = claims(lm, charts=5, max_gen_toks=2)
    saved = []
    with spy(type(lm.model.model), "get_image_features") as tower:
        lm.cache_hook = mock.Mock(add_partial=lambda *args: saved.append((args, tower.call_count)))
        replies = shared_replies(lm, requests)
    for position, (each, reply) in enumerate(zip(requests, replies, strict=True)):
        assert (("generate_until", each.args, reply), position // len(CLAIMS) + 1) in saved


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("rows", "capability"), [(2, "AVX2"), (50, "AVX2"), (50, "AVX512")])
def test_faster_layers_compute_the_same_and_are_put_back(dtype, rows, capability, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    layer = torch.nn.Linear(32, 16, dtype=dtype).requires_grad_(False)
    inputs = torch.linspace(-1, 1, 32 * rows).to(dtype).view(1, 32, rows).transpose(1, 2)
    with cpu.faster_cpu_layers(layer):
        outputs = layer(inputs)
    assert "forward" not in vars(layer)
    torch.testing.assert_close(outputs, layer(inputs), rtol=0, atol=8 * torch.finfo(dtype).eps)


def test_a_16_bit_convolution_computes_the_same():
    layer = torch.nn.Conv2d(3, 8, 4, 4, dtype=torch.bfloat16).requires_grad_(False)
    pixels = torch.linspace(-1, 1, 3 * 16 * 16).bfloat16().view(1, 3, 16, 16)
    with cpu.faster_cpu_layers(layer):
        outputs = layer(pixels)
    torch.testing.assert_close(outputs, layer(pixels), rtol=0, atol=0.02)


@pytest.mark.parametrize("family", ["idefics3", "qwen3_vl", "gemma3"])
def test_bfloat16_agrees_on_most_first_tokens(family):
    lm = load(family, dtype="bfloat16")
    requests = claims(lm, max_gen_toks=3)
    pairs = zip(shared_replies(lm, requests), stock_replies(lm, requests), strict=True)
    assert sum(ours[:1] == theirs[:1] for ours, theirs in pairs) > len(requests) / 2
