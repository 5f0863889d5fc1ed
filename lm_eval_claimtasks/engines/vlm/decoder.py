"""Run the model's own text layers over a flat list of tokens, with attention left to the caller.

Tokens of different prompts meet only in attention, so they need no padding anywhere else.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from transformers import AttentionInterface

from lm_eval_claimtasks.engines.vlm.support import CannotShare

_IMPLEMENTATION = "claimtasks_delegated"


@dataclass(frozen=True)
class Layer:
    """One layer's call for attention."""

    index: int
    query: torch.Tensor
    """[token, head, width]"""
    memory: torch.Tensor
    """[token, key or value, key-value head, width]"""
    scale: float | None
    window: int | None


Attend = Callable[[Layer], torch.Tensor]
"""Returns [token, head, width]."""


def _delegate(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    attend: Attend,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    memory = torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1)
    layer = Layer(module.layer_idx, query[0].transpose(0, 1), memory, scaling, sliding_window)
    return attend(layer)[None], None


AttentionInterface.register(_IMPLEMENTATION, _delegate)


@contextmanager
def attending_by(implementation: str, config: Any) -> Iterator[None]:
    stock, config._attn_implementation = config._attn_implementation, implementation
    try:
        yield
    finally:
        config._attn_implementation = stock


class Decoder:
    def __init__(self, model: Any) -> None:
        self._text_model = model.get_decoder()
        self._head = model.get_output_embeddings()
        self._config = self._text_model.config
        self._dtype: torch.dtype = model.dtype
        self.device: torch.device = model.device

    @property
    def bytes_per_token(self) -> int:
        """Of keys and values, over all layers."""
        config = self._config
        width = (
            getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        )
        heads = config.num_hidden_layers * config.num_key_value_heads
        return int(2 * heads * width * self._dtype.itemsize)

    def embed(self, ids: torch.Tensor) -> torch.Tensor:
        embeddings: torch.Tensor = self._text_model.get_input_embeddings()(ids.to(self.device))
        return embeddings

    def logits(
        self,
        embeddings: torch.Tensor,
        positions: torch.Tensor,
        attend: Attend,
        wanted: torch.Tensor | slice = slice(None),
        **extras: Any,
    ) -> torch.Tensor:
        """[wanted token, vocabulary], from [token, width] and [rotary axis, token]."""
        attended = []

        def counted(layer: Layer) -> torch.Tensor:
            attended.append(layer.index)
            return attend(layer)

        positions = positions.to(embeddings.device)
        with attending_by(_IMPLEMENTATION, self._config):
            hidden = self._text_model(
                inputs_embeds=embeddings[None],
                position_ids=positions if len(positions) == 1 else positions[:, None],
                use_cache=False,
                attend=counted,
                **extras,
            ).last_hidden_state
        if attended != list(range(self._config.num_hidden_layers)):
            raise CannotShare("some layers compute attention in a way of their own")
        logits: torch.Tensor = self._head(hidden[0][wanted])
        return logits
