"""Identify a transformers model by its weights in memory, where no files identify it."""

import json
from functools import cached_property
from typing import Any

import torch

from lm_eval_claimtasks.core.fingerprints import fingerprint
from lm_eval_claimtasks.harness.backends.weights import Weights


class WeightsInMemory(Weights):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__([tokenizer.name_or_path], commits=[], marks_in_0_2=[])
        self._checksums = [_checksum(weight) for weight in model.parameters()]
        self._tokenizer = tokenizer

    @cached_property
    def place(self) -> str:
        return f"weights {fingerprint([self._checksums, _rules(self._tokenizer)])}"

    @cached_property
    def former_place(self) -> str | None:
        if self.has_newer_support_files():
            return None
        return f"weights {fingerprint(self._checksums)}"


def _rules(tokenizer: Any) -> object:
    if not tokenizer.is_fast:
        return tokenizer.get_vocab()
    rules = json.loads(tokenizer.backend_tokenizer.to_str())
    return rules | {"padding": None, "truncation": None}  # Each call sets these anew.


def _checksum(weight: Any) -> int:
    """A sum of the bits, which is exact and the same on every device."""
    if weight.is_meta:  # It is offloaded to a disk.
        return 0
    local = weight.detach()
    if hasattr(local, "to_local"):  # It is sharded, and this process holds a part.
        local = local.to_local()
    integers = {1: torch.int8, 2: torch.int16}.get(local.element_size(), torch.int32)
    return int(sum(part.sum() for part in local.flatten().view(integers).split(2**22)))
