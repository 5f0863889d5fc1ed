"""The mixture-of-experts layers of transformers' model files, with a choice of matrix product."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch

Product = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]
"""Has the arguments and result of `torch.nn.functional.linear`."""


@cache
def gated_experts() -> frozenset[type]:
    """The classes that `run_experts` stands in for. They are imported late, since that is slow."""
    from transformers.models.gemma4.modeling_gemma4 import Gemma4TextExperts
    from transformers.models.qwen3_5_moe.modeling_qwen3_5_moe import Qwen3_5MoeExperts
    from transformers.models.qwen3_vl_moe.modeling_qwen3_vl_moe import Qwen3VLMoeTextExperts

    return frozenset({Gemma4TextExperts, Qwen3_5MoeExperts, Qwen3VLMoeTextExperts})


def run_experts(
    product: Product,
    layer: Any,
    hidden_states: torch.Tensor,
    top_k_index: torch.Tensor,
    top_k_weights: torch.Tensor,
) -> torch.Tensor:
    """From [token, width] to [token, width]. The other two are [token, chosen expert]."""
    choices, order = top_k_index.flatten().sort()
    experts, counts = torch.unique_consecutive(choices, return_counts=True)
    sizes, tokens = counts.tolist(), order // top_k_index.shape[1]

    def project(rows: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        by_expert = zip(experts.tolist(), torch.split(rows, sizes), strict=True)
        return torch.cat([product(own, weights[expert], None) for expert, own in by_expert])

    gate, up = project(hidden_states[tokens], layer.gate_up_proj).chunk(2, dim=-1)
    outputs = project(layer.act_fn(gate) * up, layer.down_proj).float()
    outputs *= top_k_weights.flatten()[order, None]
    totals = outputs.new_zeros(hidden_states.shape).index_add_(0, tokens, outputs)
    return totals.to(hidden_states.dtype)
