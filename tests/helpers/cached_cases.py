"""Models, images and requests for comparing the cached backend with the stock one."""

import copy
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import tiny_models
import torch
from lm_eval.api.instance import Instance
from lm_eval.models.hf_vlms import HFMultimodalLM
from PIL import Image

from lm_eval_claimtasks.engines.devices import best_device
from lm_eval_claimtasks.engines.vlm import engine, text_model
from lm_eval_claimtasks.harness.backends import stock_generation
from lm_eval_claimtasks.harness.backends.cached.model import CachedMultimodalLM

# On a GPU, convolutions would otherwise round to TF32, and differently in a larger batch.
torch.backends.cudnn.allow_tf32 = False

GREEDY = {"until": [], "do_sample": False, "temperature": 0.0, "max_gen_toks": 12}
CLAIMS = ["It rose.", "It rose in the winter.", "Nothing fell below zero after 1990!"]
_FOLDER = tempfile.TemporaryDirectory()


@cache
def model_folder(family):
    return str(tiny_models.build(family, Path(_FOLDER.name) / family))


def load(family, **options):
    return CachedMultimodalLM(
        model_folder(family), device=str(best_device()), **{"dtype": "float32", **options}
    )


@cache
def loaded(family):
    """For tests that change nothing in it."""
    return load(family)


def answered(lm, requests, follow_up=lambda index, reply: None):
    """Each request's replies. `follow_up` gives the request that follows a first reply."""
    turns = [[] for _ in requests]

    def finished(index, reply):
        turns[index].append(reply)
        return follow_up(index, reply) if len(turns[index]) == 1 else None

    with without_overheads():
        lm.answer(requests, finished)
    return turns


def spy(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


@contextmanager
def counting_tokens():
    """A list that is filled, on leaving, with the number of tokens in each forward pass."""
    counts = []
    with spy(text_model.TextModel, "logits") as logits:
        yield counts
    # The first pass only measures the keys and values.
    counts += [len(call.args[1].ids) for call in logits.call_args_list[1:]]


def give_memory(monkeypatch, tokens, states=6):
    def divide(_engine, model, _share):
        return tokens, states if model.recurrent_layers else None

    monkeypatch.setattr(engine.Engine, "_divide_memory", divide)


def set_limits(monkeypatch, limits=engine.GPU_LIMITS, **changes):
    monkeypatch.setattr(engine, "limits_for", lambda device: replace(limits, **changes))


def image(seed, size=(120, 70)):
    blocks = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), dtype=np.uint8)
    return Image.fromarray(blocks).resize(size)


def request(lm, text, images, chat=True, **gen_kwargs):
    context = lm.apply_chat_template([{"role": "user", "content": text}]) if chat else text
    extras = {"visual": images} if isinstance(images, list) else images
    arguments = (context, GREEDY | gen_kwargs, *([] if images is None else [extras]))
    return Instance("generate_until", {}, arguments, 0, ("some_task", 7, 1))


def claims(lm, charts=2, **options):
    return [
        request(lm, f"<image>\nJudge the claim. {claim}", [image(chart)], **options)
        for chart in range(charts)
        for claim in CLAIMS
    ]


def mixed_run(lm):
    """Every shape of request, in an order that scatters each image's requests. Six images."""
    charts = [image(0), image(1), image(2, (50, 130))]
    shots = [image(3, (64, 64)), image(4)]
    requests = []
    for table in ("", "\nyear | value\n1990 | 3\n2000 | 5\n"):
        for claim in CLAIMS[1:]:
            for chart in charts:
                requests.append(request(lm, f"<image>\nJudge the claim.{table} {claim}", [chart]))
        for chart in charts[:2]:
            text = f"<image>\nOne.{table} true\n\n<image>\nTwo. false\n\n<image>\n{CLAIMS[0]}"
            requests.append(request(lm, text, [*shots, chart], max_gen_toks=7))
    pair = [charts[0], image(5, (90, 90))]
    requests += [request(lm, "Which?\n<image>\n<image>\nSay.", two) for two in (pair, pair[::-1])]
    requests.append(request(lm, "<image>\n" + "A long caption. " * 40, [charts[1]]))
    requests += [request(lm, f"Judge the claim. {claim}", None) for claim in CLAIMS[1:]]
    return [*requests, copy.copy(requests[0])]


@contextmanager
def without_overheads():
    """Garbage collection after each batch, and threads, would be most of a tiny model's time."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with mock.patch("gc.collect"):
            yield
    finally:
        torch.set_num_threads(threads)


def stock_replies(lm, requests):
    """One at a time, through the stock method on the same weights."""

    def answer(each):
        context, options, *extras = each.args
        options = dict(options)
        torch.manual_seed(options.pop("seed", 0))
        unseeded = replace(each, arguments=(context, options, *extras))
        return HFMultimodalLM.generate_until(lm, [unseeded], True)[0]

    with without_overheads():
        return [answer(each) for each in requests]


def shared_replies(lm, requests):
    """Fails if any request takes the stock path."""
    refusal = mock.patch.object(stock_generation, "stock_replies", side_effect=AssertionError)
    with refusal, without_overheads():
        return lm.generate_until(requests, disable_tqdm=True)
