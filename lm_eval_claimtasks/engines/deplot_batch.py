"""Greedy Pix2Struct decoding for a batch that charts join and leave one at a time.

`generate` keeps finished rows until the longest table ends, and DePlot's configuration turns its
key-value cache off. Here each row has its own position, and is refilled as soon as it is finished.
"""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.engines.batching import Admission
from lm_eval_claimtasks.engines.devices import full_precision

TableTokens = tuple[list[int], bool]
"""The tokens, and whether the limit cut them off."""


def bytes_per_chart(model: Any, max_patches: int, max_tokens: int) -> int:
    config = model.config.text_config
    floats = 2 * config.num_layers * config.hidden_size * (max_patches + max_tokens)
    return int(floats * torch.float32.itemsize)


class ChartBatch:
    def __init__(self, model: Any, size: int, max_patches: int, max_tokens: int) -> None:
        config = model.config.text_config
        self._encoder, self._decoder, self._device = model.encoder, model.decoder, model.device
        self._start = model.generation_config.decoder_start_token_id
        self._end = model.generation_config.eos_token_id
        self._heads = config.num_heads
        self._max_tokens = max_tokens
        self._rows: list[tuple[int, list[int]]] = []
        """The number of each row's chart, and its tokens so far."""

        def keys_and_values(length: int) -> torch.Tensor:
            shape = (config.num_layers, 2, size, config.num_heads, length, config.d_kv)
            return torch.zeros(shape, device=self._device)

        with full_precision():
            self._chart_cache = keys_and_values(max_patches)
            self._token_cache = keys_and_values(max_tokens)
            self._chart_mask = torch.zeros(size, 1, 1, max_patches, device=self._device)
            first = self._decoder.layer[0].self_attention.attention
            bias = first.compute_bias(1, max_tokens, past_seen_tokens=max_tokens - 1)
            self._bias_by_distance = bias[0, :, 0].flip(-1)

    def __len__(self) -> int:
        return len(self._rows)

    @full_precision()
    def add(self, item: tuple[int, torch.Tensor]) -> Admission:
        """A chart's number, and its patches."""
        number, patches = item
        row, count = len(self), len(patches)
        states = self._encoder(patches[None].to(self._device))[0]
        for block, cache in zip(self._decoder.layer, self._chart_cache, strict=True):
            attention = block.encoder_decoder_attention.attention
            cache[:, row, :, :count] = self._keys_and_values(attention, states)[:, 0]
        self._chart_mask[row, ..., :count] = 0
        self._chart_mask[row, ..., count:] = -torch.inf
        self._rows.append((number, [self._start]))
        return Admission.ADDED

    @full_precision()
    def step(self) -> list[tuple[int, TableTokens]]:
        """Add a token to each row. Rows that finish leave."""
        finished = []
        # Backwards, because removing a row moves the last one into its place.
        for row, token in reversed(list(enumerate(self._logits().argmax(-1).tolist()))):
            number, tokens = self._rows[row]
            tokens.append(token)
            if token == self._end or len(tokens) > self._max_tokens:
                finished.append((number, (tokens, token != self._end)))
                self._remove(row)
        return finished

    def _remove(self, row: int) -> None:
        moved = self._rows.pop()
        if row < (last := len(self)):
            self._rows[row] = moved
            self._chart_mask[row] = self._chart_mask[last]
            for cache in (self._chart_cache, self._token_cache):
                cache[:, :, row] = cache[:, :, last]

    def _logits(self) -> torch.Tensor:
        count = len(self)
        length = max(len(tokens) for _, tokens in self._rows)
        latest = [(row, len(tokens) - 1, tokens[-1]) for row, (_, tokens) in enumerate(self._rows)]
        rows, positions, ids = torch.tensor(latest, device=self._device).T
        distances = positions[:, None] - torch.arange(length, device=self._device)
        bias = self._bias_by_distance[:, distances.clamp(min=0)].masked_fill(
            distances < 0, -torch.inf
        )
        bias = bias.transpose(0, 1)[:, :, None].contiguous()

        states = self._decoder.embed_tokens(ids[:, None])
        caches = zip(self._token_cache[:, :, :count], self._chart_cache[:, :, :count], strict=True)
        for block, (past, chart) in zip(self._decoder.layer, caches, strict=True):
            own, cross = block.self_attention, block.encoder_decoder_attention
            normed = own.layer_norm(states)
            keys, values = self._keys_and_values(own.attention, normed)[:, :, :, 0]
            past[0, rows, :, positions], past[1, rows, :, positions] = keys, values
            states = states + self._attend(own.attention, normed, past[..., :length, :], bias)
            normed = cross.layer_norm(states)
            states = states + self._attend(cross.attention, normed, chart, self._chart_mask[:count])
            states = block.mlp(states)
        logits: torch.Tensor = self._decoder.lm_head(self._decoder.final_layer_norm(states))
        return logits[:, 0]

    def _keys_and_values(self, attention: Any, states: torch.Tensor) -> torch.Tensor:
        return self._by_head(torch.stack([attention.key(states), attention.value(states)]))

    def _attend(
        self, attention: Any, states: torch.Tensor, cache: torch.Tensor, bias: torch.Tensor
    ) -> Any:
        queries = self._by_head(attention.query(states))
        mixed = scaled_dot_product_attention(queries, cache[0], cache[1], bias, scale=1.0)
        return attention.output(mixed.reshape(states.shape))

    def _by_head(self, states: torch.Tensor) -> torch.Tensor:
        return torch.unflatten(states, -1, (self._heads, -1)).transpose(-2, -3)
