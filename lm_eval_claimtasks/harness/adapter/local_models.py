"""The private methods of lm_eval's transformers backends, `hf` and `hf-multimodal`."""

from collections.abc import Mapping
from typing import Any


def batch_size(lm: Any) -> int:
    """`--batch_size`, found by trial if it is `auto`."""
    return int(lm._detect_batch_size() if lm.batch_size == "auto" else lm.batch_size)


def generate_from_text(
    lm: Any, inputs: Mapping[str, Any], max_length: int, stops: list[str], **options: Any
) -> Any:
    """Each row's token ids, the prompt's included. `options` go to transformers' `generate`."""
    return lm._model_generate(
        context=inputs["input_ids"],
        attention_mask=inputs["attention_mask"],
        max_length=max_length,
        stop=stops,
        **options,
    )


def generate_from_images(
    lm: Any, inputs: Mapping[str, Any], max_length: int, stops: list[str], **options: Any
) -> Any:
    """As `generate_from_text`, for all that a processor returned."""
    return lm._model_multimodal_generate(inputs, max_length=max_length, stop=stops, **options)
