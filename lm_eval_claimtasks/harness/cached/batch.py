"""The replies being written. Each has a row of keys and values, and rows come and go freely."""

from functools import cache

import torch
from torch.nn.functional import scaled_dot_product_attention

from lm_eval_claimtasks.harness.cached.decoder import Decoder, Layer
from lm_eval_claimtasks.harness.cached.replies import Reply, append_best_tokens

# Growing copies every row, so leave some room each time.
_SPARE_ROWS = 3
_SPARE_TOKENS = 128


class Batch:
    def __init__(self, decoder: Decoder, max_rows: int, max_tokens: int) -> None:
        self.replies: list[Reply] = []
        self._decoder = decoder
        self._max_rows = max_rows
        self._max_tokens = max_tokens
        self._layers: list[torch.Tensor] = []
        """Each is [row, key or value, head, token, width]."""

    def has_room(self, reply: Reply) -> bool:
        """Room for every reply to reach its limit. A lone reply always has it."""
        return len(self.replies) < self._row_limit([*self.replies, reply])

    def add(self, reply: Reply, memory: list[torch.Tensor]) -> None:
        self._layers = self._layers or [layer[None, :, :, :0] for layer in memory]
        self.replies.append(reply)
        self._grow()
        for rows, layer in zip(self._layers, memory, strict=True):
            rows[len(self.replies) - 1, :, :, : layer.shape[2]] = layer

    def remove(self, reply: Reply) -> None:
        row, last = self.replies.index(reply), self.replies.pop()
        if last is not reply:
            self.replies[row] = last
            for rows in self._layers:
                rows[row, :, :, : last.length] = rows[len(self.replies), :, :, : last.length]

    def step(self) -> None:
        """Give every reply one more token."""
        self._grow()
        count = len(self.replies)
        length = max(reply.length for reply in self.replies)

        @cache
        def places(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
            newest = [reply.length - 1 for reply in self.replies]
            return torch.arange(count, device=device), torch.tensor(newest, device=device)

        @cache
        def visible(window: int | None, device: torch.device) -> torch.Tensor:
            age = places(device)[1][:, None] - torch.arange(length, device=device)
            return ((age >= 0) & (age < (window or length)))[:, None, None]

        def attend(layer: Layer) -> torch.Tensor:
            rows = self._layers[layer.index]
            row, newest = places(rows.device)
            rows[row, :, :, newest] = layer.memory.permute(2, 0, 1, 3)
            keys, values = rows[:count, :, :, :length].unbind(1)
            # Heads that share their keys pass as that many queries, so no key is copied.
            queries = layer.query.transpose(0, 1).reshape(count, keys.shape[1], -1, keys.shape[3])
            mask = visible(layer.window, rows.device)
            output = scaled_dot_product_attention(queries, keys, values, mask, scale=layer.scale)
            return output.flatten(1, 2)

        embeddings = self._decoder.embed(torch.tensor([each.tokens[-1] for each in self.replies]))
        positions = torch.tensor([reply.position for reply in self.replies]).T
        append_best_tokens(self.replies, self._decoder.logits(embeddings, positions, attend))

    def _row_limit(self, replies: list[Reply]) -> int:
        longest = max(reply.max_length for reply in replies) + _SPARE_TOKENS
        return max(1, min(self._max_rows, self._max_tokens // longest))

    def _grow(self) -> None:
        length = max(reply.length for reply in self.replies)
        held_rows, _, _, held_length, _ = self._layers[0].shape
        if len(self.replies) <= held_rows and length <= held_length:
            return
        count = min(len(self.replies) + _SPARE_ROWS, self._row_limit(self.replies))
        for index, old in enumerate(self._layers):
            # Zeros, because a masked NaN would still spoil the sum.
            new = old.new_zeros(count, 2, old.shape[2], length + _SPARE_TOKENS, old.shape[4])
            kept = old[:count, :, :, :length]
            new[: len(kept), :, :, : kept.shape[3]] = kept
            self._layers[index] = new
