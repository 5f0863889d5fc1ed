"""transformers' decoding loop, with the choice of each token left to the caller."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from transformers import LogitsProcessorList
from transformers.generation import GenerationMode
from transformers.integrations import is_deepspeed_zero3_enabled, is_fsdp_managed_module

Choose = Callable[[torch.Tensor, torch.Tensor, LogitsProcessorList, bool], torch.Tensor]
"""From the ids so far, the raw logits, the processors and `do_sample` to each row's next token."""


def decodes_token_by_token(model: Any, options: dict[str, Any]) -> bool:
    """False for beam search, assisted decoding and models with a `generate` of another kind."""
    if not hasattr(model, "generation_config"):
        return False
    config = deepcopy(model.generation_config)
    for name, value in options.items():
        setattr(config, name, value)
    return config.get_generation_mode() in (GenerationMode.GREEDY_SEARCH, GenerationMode.SAMPLE)


def choosing_with(choose: Choose) -> Callable[..., Any]:
    """A value for `generate`'s `custom_generate`.

    A plain logits processor would not do: it runs after the repetition penalty and before the
    temperature, so it sees neither the model's own logits nor the distribution to draw from.
    """

    def decode(
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: LogitsProcessorList,
        generation_config: Any,
        **kwargs: Any,
    ) -> Any:
        do_sample = bool(generation_config.do_sample)
        generation_config.do_sample = False  # This is `generate`'s own copy.

        def leave_only_the_choice(ids: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
            tokens = choose(ids, logits, logits_processor, do_sample)
            return torch.full_like(logits, -torch.inf).scatter_(1, tokens[:, None], 0.0)

        return model._sample(
            input_ids,
            logits_processor=leave_only_the_choice,
            generation_config=generation_config,
            synced_gpus=is_deepspeed_zero3_enabled() or is_fsdp_managed_module(model),
            **kwargs,
        )

    return decode
