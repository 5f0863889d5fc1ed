"""Settings of a transformers model that have no public way to read or set them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import GenerationConfig


def attention_implementation(config: Any) -> str:
    return str(config._attn_implementation)


@contextmanager
def using_attention(implementation: str, config: Any) -> Iterator[None]:
    """`set_attn_implementation` would check every module anew on each forward pass."""
    before = config._attn_implementation
    config._attn_implementation = implementation
    try:
        yield
    finally:
        config._attn_implementation = before


def default_generation_settings() -> dict[str, Any]:
    """What `generate` uses for a setting that neither the caller nor the model gives."""
    return dict(GenerationConfig._get_default_generation_params())
