"""Run the model's own text layers over a flat list of tokens from many sequences.

Tokens affect one another only in attention and in recurrent layers. Both are left to the caller,
so no other layer needs padding.
"""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import torch
from transformers import AttentionInterface

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.engines.adapters.delta_net import DeltaNet, delta_nets
from lm_eval_claimtasks.engines.adapters.model_settings import using_attention
from lm_eval_claimtasks.engines.vlm.jobs import CannotShare

_IMPLEMENTATION = "claimtasks_delegated"


@dataclass(frozen=True)
class AttentionCall:
    """What one layer asks of attention."""

    cache_layer: int
    """The layer whose keys and values it reads: its own, or an earlier one that shares them."""
    query: torch.Tensor
    """[token, head, width]"""
    new_kv: torch.Tensor | None
    """[token, key or value, key-value head, width]. None if they are an earlier layer's."""
    scale: float | None
    window: int | None
    two_way_images: bool = False
    """Whether an image's tokens also attend to its later ones."""


Attend = Callable[[AttentionCall], torch.Tensor]
"""Returns [token, head, width]."""
Recur = Callable[[DeltaNet, torch.Tensor], torch.Tensor]
"""Runs a recurrent layer, from [token, width] to [token, width]."""


@dataclass(frozen=True)
class TokenBatch:
    """The tokens of one forward pass. The newest token of each sequence comes last."""

    ids: torch.Tensor
    """[token], with a negative number in place of each token of an image."""
    positions: torch.Tensor
    """[rotary axis, token]"""
    sequences: int
    image_features: torch.Tensor | None = None
    """[level, image token, width]: the embeddings, then what Qwen3-VL adds in its first layers."""


class TextModel:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._decoder = model.get_decoder()
        self._config = self._decoder.config
        self.device: torch.device = model.device
        self.recurrent_layers = delta_nets(self._decoder)
        if any(layer.is_offloaded for layer in self.recurrent_layers):
            raise CannotShare("the weights of its recurrent layers are offloaded")

    @property
    def max_length(self) -> int | None:
        """The longest sequence that this computes rightly, if that is less than the model's."""
        return None

    def kv_bytes_per_token(self, rotary_axes: int) -> int:
        """Measured on one token, since layers can differ in width or share keys and values."""
        sizes = []

        def measure(call: AttentionCall) -> torch.Tensor:
            if call.new_kv is not None:
                sizes.append(call.new_kv.nbytes)
            return call.query

        zeros = torch.zeros(rotary_axes, 1, dtype=torch.long, device=self.device)
        self.logits(TokenBatch(zeros[0], zeros, 1), measure, lambda _layer, hidden: hidden)
        return sum(sizes)

    def logits(self, batch: TokenBatch, attend: Attend, recur: Recur) -> torch.Tensor:
        """[sequence, vocabulary]: the scores for each sequence's next token."""
        layers_seen = []
        keys_by_layer: WeakValueDictionary[int, torch.Tensor] = WeakValueDictionary()

        def attention_layer(
            index: int, query: Any, key: Any, value: Any, scale: float | None, window: int | None
        ) -> torch.Tensor:
            layers_seen.append(index)
            # A layer that shares keys and values is handed the very tensors of an earlier one.
            owner = next((i for i, earlier in keys_by_layer.items() if earlier is key), index)
            new_kv = None
            if owner == index:
                keys_by_layer[index] = key
                new_kv = torch.stack([_by_token(key), _by_token(value)], dim=1)
            two_way = self._has_two_way_images(window)
            return attend(AttentionCall(owner, _by_token(query), new_kv, scale, window, two_way))

        def recurrent_layer(layer: DeltaNet, hidden_states: Any, **_: Any) -> torch.Tensor:
            layers_seen.append(layer.index)
            return recur(layer, hidden_states[0])[None]

        inputs = self._inputs(batch)
        with ExitStack() as stack:
            stack.enter_context(using_attention(_IMPLEMENTATION, self._config))
            for layer in self.recurrent_layers:
                forward = partial(recurrent_layer, layer)
                stack.enter_context(overridden(layer.module, "forward", forward))
            output = self._decoder(**inputs, use_cache=False, attention_layer=attention_layer)
        if layers_seen != list(range(self._config.num_hidden_layers)):
            raise CannotShare("some layers compute attention in a way of their own")
        return self._head(output.last_hidden_state[0, -batch.sequences :])

    def _inputs(self, batch: TokenBatch) -> dict[str, Any]:
        """The arguments of the decoder's `forward`."""
        embeddings = self._decoder.get_input_embeddings()(batch.ids.clamp(min=0))
        positions = batch.positions.to(embeddings.device)
        inputs: dict[str, Any] = {
            "inputs_embeds": embeddings[None],
            "position_ids": positions if len(positions) == 1 else positions[:, None],
        }
        if batch.image_features is not None:
            is_image = (batch.ids < 0).to(embeddings.device)
            first_level, *deeper_levels = batch.image_features.to(embeddings)
            embeddings[is_image] = first_level
            if deeper_levels:
                inputs["visual_pos_masks"] = is_image[None]
                inputs["deepstack_visual_embeds"] = deeper_levels
        return inputs

    def _head(self, hidden: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self._model.get_output_embeddings()(hidden)
        return logits

    def _has_two_way_images(self, window: int | None) -> bool:
        """For a layer with this sliding window."""
        return False


def _by_token(states: torch.Tensor) -> torch.Tensor:
    """From transformers' [1, head, token, width] to [token, head, width]."""
    return states[0].transpose(0, 1)


def _delegate(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    _mask: None,
    *,
    attention_layer: Callable[..., torch.Tensor],
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    output = attention_layer(module.layer_idx, query, key, value, scaling, sliding_window)
    return output[None], None


AttentionInterface.register(_IMPLEMENTATION, _delegate)
