"""The mixture-of-experts layers of transformers' model files, with a choice of matrix product."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

GroupedLinear = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
"""Takes rows, all the experts' weights, and each row's expert in ascending order."""


@cache
def gated_experts() -> frozenset[type]:
    """The classes that `run_experts` stands in for. They are imported late, since that is slow."""
    from transformers.models.gemma4.modeling_gemma4 import Gemma4TextExperts
    from transformers.models.qwen3_5_moe.modeling_qwen3_5_moe import Qwen3_5MoeExperts
    from transformers.models.qwen3_vl_moe.modeling_qwen3_vl_moe import Qwen3VLMoeTextExperts

    return frozenset({Gemma4TextExperts, Qwen3_5MoeExperts, Qwen3VLMoeTextExperts})


def run_experts(
    grouped_linear: GroupedLinear,
    layer: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    """From [token, width] to [token, width]. The other two are [token, chosen expert]."""
    experts, order = top_k_index.flatten().sort()
    tokens = order // top_k_index.shape[1]
    gate, up = grouped_linear(hidden_states[tokens], layer.gate_up_proj, experts).chunk(2, dim=-1)
    outputs = grouped_linear(layer.act_fn(gate) * up, layer.down_proj, experts).float()
    outputs *= top_k_weights.flatten()[order, None]
    totals = outputs.new_zeros(hidden_states.shape).index_add_(0, tokens, outputs)
    return totals.to(hidden_states.dtype)
