"""Contracts with the private parts of torch and transformers that the engines use."""

from types import SimpleNamespace

import pytest
import torch
import transformers
from torch.nn.functional import linear, rms_norm

from lm_eval_claimtasks.engines import x86
from lm_eval_claimtasks.engines.adapters import cuda_attention, model_settings, onednn
from lm_eval_claimtasks.engines.adapters.delta_net import delta_nets
from lm_eval_claimtasks.engines.adapters.experts import gated_experts, run_experts
from lm_eval_claimtasks.engines.adapters.norms import plain_rms_norms
from lm_eval_claimtasks.engines.vlm import sampler

SMALL = {"vocab_size": 8, "hidden_size": 16, "num_attention_heads": 2, "num_key_value_heads": 2}


@pytest.mark.parametrize(("dtype", "width"), [("float16", 64), ("float16", 512), ("float32", 64)])
def test_the_cuda_kernels_take_our_arguments(dtype, width, monkeypatch):
    """On the meta device, torch checks a call against the operator's schema and runs nothing."""
    monkeypatch.setattr(cuda_attention, "_has_flash", lambda device: True)
    meta = torch.device("meta")
    queries = torch.empty(5, 4, width, dtype=getattr(torch, dtype), device=meta)
    keys = queries.new_empty(20, 2, width)
    parts = map(torch.tensor, ([0, 2, 5], [1, 9], [4, 7]))
    bounds = cuda_attention.VarlenBounds.of(*parts, 3, meta)
    output = cuda_attention.attend(queries, keys, keys, bounds, 0.1, causal=True, window=3)
    assert output.shape == queries.shape


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
def test_onednn():
    inputs, weight, bias = torch.rand(3, 8), torch.rand(4, 8), torch.rand(4)
    torch.testing.assert_close(onednn.linear(inputs, weight, bias), linear(inputs, weight, bias))
    for dtype in (torch.bfloat16, torch.float16):
        assert isinstance(onednn.has_native_support(dtype), bool)


def test_the_listed_norms_compute_rms_norm():
    inputs = torch.linspace(-1, 2, 24).view(3, 8)
    for kind in plain_rms_norms():
        norm = kind(8, eps=0.1)
        norm.weight.data = torch.linspace(0.5, 2, 8)
        expected = rms_norm(inputs, [8], norm.weight, norm.variance_epsilon)
        torch.testing.assert_close(norm(inputs), expected)


@pytest.mark.parametrize("tokens", [3, 200])
def test_the_listed_experts_compute_what_run_experts_does(tokens):
    config = SimpleNamespace(
        num_experts=5, hidden_size=8, moe_intermediate_size=4, _experts_implementation="eager"
    )
    config.hidden_act = config.hidden_activation = "silu"
    torch.manual_seed(0)
    hidden, (weights, chosen) = torch.randn(tokens, 8), torch.rand(tokens, 5).topk(2)
    for kind in gated_experts():
        layer = kind(config).requires_grad_(False)
        for parameter in layer.parameters():
            parameter.data.normal_()
        found = run_experts(x86.grouped_linear, layer, hidden, chosen, weights)
        torch.testing.assert_close(found, layer(hidden, chosen, weights), atol=1e-4, rtol=1e-4)


def test_a_model_calls_the_attention_that_is_set_for_the_time_being():
    model = transformers.LlamaModel(transformers.LlamaConfig(**SMALL, num_hidden_layers=1))
    calls = []

    def noting(_module, query, *_args, **_options):
        calls.append(query)
        return query.transpose(1, 2), None

    transformers.AttentionInterface.register("noting", noting)
    with model_settings.using_attention("noting", model.config):
        model(torch.tensor([[1, 2]]))
    model(torch.tensor([[1, 2]]))
    assert len(calls) == 1
    assert model_settings.attention_implementation(model.config) == "sdpa"


def test_the_defaults_of_generate():
    defaults = model_settings.default_generation_settings()
    assert (defaults["top_k"], defaults["top_p"], defaults["typical_p"]) == (50, 1, 1)
    assert (defaults["repetition_penalty"], defaults["do_sample"]) == (1, False)


@pytest.mark.parametrize("model_type", ["qwen3_5_text", "qwen3_5_moe_text", "qwen4_text"])
@torch.no_grad()
def test_a_delta_net_in_steps_equals_the_layers_own_forward(model_type):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(
        model_type,
        **SMALL,
        **{"num_experts": 2, "num_experts_per_tok": 1, "initializer_range": 0.3},
        **{"linear_num_key_heads": 2, "linear_num_value_heads": 4},
        **{"linear_key_head_dim": 8, "linear_value_head_dim": 4},
        num_hidden_layers=1,
    )
    (layer,) = delta_nets(transformers.AutoModel.from_config(config))
    layer.module.A_log.fill_(-3)
    hidden = torch.randn(2, 71, 16)
    inputs = layer.project(hidden)
    lengths = torch.tensor([70, 2])
    state = tuple(torch.stack([part, part]) for part in layer.zeros())
    prefilled, state = layer.prefill(inputs[:, :70], lengths, state)
    decoded, _ = layer.decode(inputs[[0, 1], lengths], state)
    for row, length in enumerate(lengths.tolist()):
        outputs = torch.cat([prefilled[row, :length], decoded[row, None]])
        own = hidden[row, : length + 1]
        expected = layer.module(own[None])[0]
        torch.testing.assert_close(
            layer.gate_and_project(outputs, own), expected, atol=1e-4, rtol=0
        )


@pytest.mark.parametrize("vocabulary", [23, 256, 128 * 385])
def test_top_k_by_blocks_equals_torchs(vocabulary):
    scores = torch.randperm(3 * vocabulary).view(3, -1).float()
    scores[1] = scores[1].sort().values  # All the best are in one block.
    values, ids = sampler._top_k(scores, 20)
    assert values.equal(scores.topk(20).values) and ids.equal(scores.topk(20).indices)
