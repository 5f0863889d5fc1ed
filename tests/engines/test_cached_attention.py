"""Attention over the KV cache equals plain attention, in each type, on the device that there is."""

import numpy as np
import pytest
import torch

from lm_eval_claimtasks.engines.devices import best_device
from lm_eval_claimtasks.engines.vlm.attention import DecodeAttention, PrefillAttention, PrefillSpan
from lm_eval_claimtasks.engines.vlm.text_model import AttentionCall

# Where each sequence starts, its length and its new tokens: out of order, with gaps between.
SEQUENCES = [(700, 300, 300), (3, 1, 1), (10, 410, 37), (450, 200, 1)]
SCALE = 0.2


def plain(queries, memory, window):
    keys, values = memory.double().repeat_interleave(2, dim=2).unbind(1)
    places = torch.arange(len(keys))
    age = places[-len(queries) :, None] - places
    scores = SCALE * torch.einsum("qhw,khw->hqk", queries.double(), keys)
    scores = scores.masked_fill((age < 0) | (age >= (window or len(keys))), -torch.inf)
    return torch.einsum("hqk,khw->qhw", scores.softmax(-1), values)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("window", [None, 5])
@pytest.mark.parametrize(
    ("kind", "most_new"), [(DecodeAttention, 1), (PrefillAttention, 1), (PrefillAttention, 300)]
)
@pytest.mark.parametrize("threads", [1, 4])
def test_each_sequence_sees_its_own_past(dtype, window, kind, most_new, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    generator, device = torch.Generator().manual_seed(0), best_device()
    memory = torch.full((1100, 2, 2, 32), torch.nan, dtype=dtype)
    queries, expected, spans = [], [], []
    for start, length, new in SEQUENCES:
        own = memory[start : start + length].normal_(generator=generator)
        queries.append(torch.randn(min(new, most_new), 4, 32, generator=generator).to(dtype))
        expected.append(plain(queries[-1], own, window))
        spans.append(PrefillSpan(start, length, np.zeros(len(queries[-1]), np.int64)))
    starts, lengths, _ = torch.tensor(SEQUENCES, device=device).T
    attention = (
        DecodeAttention(starts, lengths) if kind is DecodeAttention else PrefillAttention(spans)
    )
    layer = AttentionCall(0, torch.cat(queries).to(device), None, SCALE, window)
    found = attention(layer, memory.to(device)).cpu().double()
    tolerance = 1e-5 + 4 * torch.finfo(dtype).eps
    torch.testing.assert_close(found, torch.cat(expected), rtol=0, atol=tolerance)
