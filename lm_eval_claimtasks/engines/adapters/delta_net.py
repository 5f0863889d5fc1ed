"""transformers' Gated DeltaNet layer, split into steps that take their state from the caller.

The layer's own `forward` cannot run sequences of unequal length from given states: padding would
decay the state. So this repeats its arithmetic, with its weights and its chunked kernel.
"""

import sys
from typing import Any

import torch
from torch.nn.functional import softplus
from transformers.activations import ACT2FN

LayerState = tuple[torch.Tensor, ...]
"""The convolution's last inputs [token, channel], and the memory [head, key, value].

In a batch, each has one more axis in front.
"""

_NORM_EPSILON = 1e-6


def delta_nets(decoder: Any) -> "list[DeltaNet]":
    layer_types = getattr(decoder.config, "layer_types", None) or ()
    return [
        DeltaNet(decoder.layers[index].linear_attn)
        for index, layer_type in enumerate(layer_types)
        if layer_type == "linear_attention"
    ]


class DeltaNet:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.index: int = module.layer_idx
        self.output_shape = module.num_v_heads, module.head_v_dim
        self.is_offloaded: bool = module.conv1d.weight.is_meta
        self._activation = ACT2FN[module.activation]
        # Each family's file has its own copy, which calls a faster kernel if one is installed.
        self._chunked_rule = sys.modules[type(module).__module__].torch_chunk_gated_delta_rule

    @property
    def state_bytes(self) -> int:
        return sum(part.nbytes for part in self.zeros())

    def zeros(self) -> LayerState:
        """The state before the first token."""
        module, weight = self.module, self.module.conv1d.weight
        memory_shape = module.num_v_heads, module.head_k_dim, module.head_v_dim
        last_inputs = weight.new_zeros(module.conv_kernel_size - 1, module.conv_dim)
        return last_inputs, weight.new_zeros(memory_shape, dtype=torch.float32)

    def project(self, hidden: torch.Tensor) -> torch.Tensor:
        """[token, feature]: all that `prefill` and `decode` need of each token."""
        projections = self.module.in_proj_qkv, self.module.in_proj_b, self.module.in_proj_a
        return torch.cat([projection(hidden) for projection in projections], dim=-1)

    def prefill(
        self, inputs: torch.Tensor, lengths: torch.Tensor, state: LayerState
    ) -> tuple[torch.Tensor, LayerState]:
        """`inputs` is [sequence, token, feature], padded on the right."""
        last_inputs, memory = state
        window, query, key, value = self._convolve(inputs, last_inputs)
        write_strength, log_decay = self._gates(inputs)
        # Padding neither writes to the memory nor decays it.
        is_padding = torch.arange(inputs.shape[1], device=inputs.device) >= lengths[:, None]
        outputs, memory = self._chunked_rule(
            query,
            key,
            value,
            g=log_decay.masked_fill(is_padding[..., None], 0),
            beta=write_strength.masked_fill(is_padding[..., None], 0),
            initial_state=memory,
            output_final_state=True,
            use_qk_l2norm_in_kernel=True,
        )
        rows = torch.arange(len(inputs), device=inputs.device)[:, None]
        last_places = lengths[:, None] + torch.arange(last_inputs.shape[1], device=inputs.device)
        return outputs, (window[rows, last_places], memory)

    def decode(self, inputs: torch.Tensor, state: LayerState) -> tuple[torch.Tensor, LayerState]:
        """`inputs` is [sequence, feature]. The state's memory is updated in place."""
        last_inputs, memory = state
        window, *projected = self._convolve(inputs[:, None], last_inputs)
        query, key, value = (each[:, 0].float() for each in projected)
        write_strength, log_decay = self._gates(inputs)
        query = _unit_length(query) / query.shape[-1] ** 0.5
        key = _unit_length(key)
        memory.mul_(log_decay.exp()[..., None, None])
        # One product reads the memory for both, and the output is then corrected for the write.
        recalled, output = (torch.stack([key, query], dim=2) @ memory).unbind(2)
        delta = (value - recalled) * write_strength[..., None]
        memory.addcmul_(key[..., :, None], delta[..., None, :])
        output = output + (query * key).sum(-1, keepdim=True) * delta
        return output.to(inputs.dtype), (window[:, 1:], memory)

    def gate_and_project(self, outputs: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        """From [token, head, value] and the layer's input to the layer's output."""
        module = self.module
        gate = module.in_proj_z(hidden).reshape(-1, module.head_v_dim)
        gated = module.norm(outputs.reshape(-1, module.head_v_dim), gate)
        projected: torch.Tensor = module.out_proj(gated.reshape(len(hidden), -1))
        return projected

    def _convolve(
        self, inputs: torch.Tensor, last_inputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
        """The convolution's input, and query, key and value as [sequence, token, head, width]."""
        module, tokens = self.module, inputs.shape[1]
        window = torch.cat([last_inputs, inputs[..., : module.conv_dim]], dim=1)
        taps = module.conv1d.weight[:, 0].T.float().contiguous()
        total = window[:, :tokens] * taps[0]
        for shift in range(1, len(taps)):
            total.addcmul_(window[:, shift : shift + tokens], taps[shift])
        mixed = self._activation(total.to(inputs.dtype))
        query, key, value = mixed.split([module.key_dim, module.key_dim, module.value_dim], dim=-1)
        group = module.num_v_heads // module.num_k_heads
        query = query.unflatten(-1, (-1, module.head_k_dim)).repeat_interleave(group, dim=2)
        key = key.unflatten(-1, (-1, module.head_k_dim)).repeat_interleave(group, dim=2)
        return window, query, key, value.unflatten(-1, self.output_shape)

    def _gates(self, inputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """How strongly each head writes, and the logarithm of its decay."""
        module = self.module
        write, decay = inputs[..., module.conv_dim :].chunk(2, dim=-1)
        log_decay = -module.A_log.float().exp() * softplus(decay.float() + module.dt_bias)
        return write.sigmoid(), log_decay


def _unit_length(vectors: torch.Tensor) -> torch.Tensor:
    return vectors * torch.rsqrt(vectors.square().sum(-1, keepdim=True) + _NORM_EPSILON)
