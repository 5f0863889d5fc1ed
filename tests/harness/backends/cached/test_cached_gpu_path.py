"""The code around the CUDA kernels, run on a CPU with plain attention in the kernels' place."""

from itertools import pairwise

import pytest
import torch
from cached_cases import claims, load, shared_replies, spy, stock_replies, without_overheads
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.core.errors import log
from lm_eval_claimtasks.engines.adapters import cuda_attention
from lm_eval_claimtasks.engines.vlm import cuda_graphs, self_check, tower

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(torch.cuda.is_available(), reason="The other tests run the real kernels."),
]


def plain_attention(queries, keys, values, bounds, scale, causal=False, window=None):
    """What the kernels compute: the last query of a sequence lines up with its last key."""
    starts = bounds.key_starts.tolist()
    lengths = bounds.key_starts.diff() if bounds.key_lengths is None else bounds.key_lengths
    outputs = []
    offsets = pairwise(bounds.query_offsets.tolist())
    for (first, end), start, length in zip(offsets, starts[:-1], lengths.tolist(), strict=True):
        assert 0 < end - first <= bounds.max_queries
        age = torch.arange(length - (end - first), length)[:, None] - torch.arange(length)
        mask = (age >= 0) & (age < (window or length)) if causal else None
        own = queries[first:end], keys[start : start + length], values[start : start + length]
        by_head = [each.transpose(0, 1) for each in own]
        output = scaled_dot_product_attention(*by_head, mask, scale=scale, enable_gqa=True)
        outputs.append(output.transpose(0, 1))
    return torch.cat(outputs)


def padded_and_run_twice(_graphs, step, rows, padding):
    """As when a graph is captured."""
    padded = torch.cat([rows, padding.expand(3, -1)])
    step(padded)
    return step(padded)[: len(rows)]


@pytest.fixture(autouse=True)
def _as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(cuda_attention, "is_available", lambda device: True)
    monkeypatch.setattr(cuda_attention, "attend", plain_attention)
    monkeypatch.setattr(cuda_graphs.CudaGraphs, "run", padded_and_run_twice)
    monkeypatch.setattr(tower, "_ONE_BY_ONE_ON", None)
    monkeypatch.setattr(self_check, "TESTED_DEVICE", None)


@pytest.mark.parametrize(
    "family", ["qwen3_vl", "qwen3_5", "qwen4", "glm4v", "mistral3", "gemma4", "gemma4_large"]
)
def test_the_engine_passes_its_trial_and_matches_stock(family):
    lm = load(family)
    requests = claims(lm, max_gen_toks=4)[1:5]
    with spy(self_check, "check_against_generate") as check:
        assert shared_replies(lm, requests) == stock_replies(lm, requests)
        shared_replies(lm, requests[:1])
    assert check.call_count == 1


def refusing(*_args, **_options):
    raise RuntimeError("no kernel for this head width")


def not_causal(*args, **_options):
    return plain_attention(*args)


def not_a_number(queries, *_args, **_options):
    return queries * torch.nan


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [(refusing, "head width"), (not_causal, "did not match"), (not_a_number, "did not match")],
)
def test_a_faulty_kernel_sends_the_run_to_stock(kernel, cause, dtype, monkeypatch):
    lm = load("mistral3", dtype=dtype, max_batch_size=1)
    requests = claims(lm, charts=1, max_gen_toks=3)[:1]
    warnings = []
    monkeypatch.setattr(log, "warning", lambda text, *args: warnings.append(text % args))
    monkeypatch.setattr(cuda_attention, "attend", kernel)
    with without_overheads():
        assert lm.generate_until(requests, disable_tqdm=True) == stock_replies(lm, requests)
    (warning,) = warnings
    assert cause in warning


def test_rounding_in_bfloat16_passes_the_trial():
    lm = load("qwen3_5", dtype="bfloat16")
    assert shared_replies(lm, claims(lm, charts=1, max_gen_toks=2))
