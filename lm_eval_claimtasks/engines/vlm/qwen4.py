"""Qwen4, for the sequences that are short enough for its sparse attention to be dense.

Its indexer chooses `indexer_budget` earlier tokens for each query. Up to that length it chooses
all of them, so it can be left out.
"""

from contextlib import ExitStack
from typing import Any

import torch

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.engines.vlm.text_model import Attend, Recur, TextModel, TokenBatch


class Qwen4TextModel(TextModel):
    @property
    def max_length(self) -> int | None:
        return int(self._config.indexer_budget)

    def logits(self, batch: TokenBatch, attend: Attend, recur: Recur) -> torch.Tensor:
        with ExitStack() as stack:
            for layer in self._decoder.layers:
                if layer.layer_type == "indexed_attention":
                    stack.enter_context(overridden(layer.self_attn.indexer, "forward", _no_indices))
            return super().logits(batch, attend, recur)

    def _inputs(self, batch: TokenBatch) -> dict[str, Any]:
        no_masks = {"indexed_attention": None, "linear_attention": None}
        return super()._inputs(batch) | {"attention_mask": no_masks}


def _no_indices(hidden_states: torch.Tensor, **_: Any) -> torch.Tensor:
    """The layer makes a mask from these, which the engine's attention ignores."""
    return hidden_states.new_zeros(*hidden_states.shape[:2], 1, dtype=torch.int32)
