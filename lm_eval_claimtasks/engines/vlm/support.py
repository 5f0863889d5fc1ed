"""The models whose replies are tested to be the stock backend's when work is shared."""

from dataclasses import dataclass
from typing import Any


class CannotShare(Exception):
    """The model behaved unlike the tested ones. The message completes "... because"."""


@dataclass(frozen=True)
class Family:
    processor: str
    text_models: tuple[str, ...]
    tile_axis: int | None = None
    """The axis of `pixel_values` whose tiles the vision tower sees apart from one another."""
    grid_positions: bool = False
    """Rotary positions have three axes and follow the image's grid."""
    two_way_images: bool = False
    """An image's tokens also attend to its later ones."""


FAMILIES = {
    "idefics3": Family("Idefics3Processor", ("llama",), tile_axis=1),
    "smolvlm": Family("SmolVLMProcessor", ("llama",), tile_axis=1),
    "llava": Family("LlavaProcessor", ("llama", "mistral", "qwen2"), tile_axis=0),
    "internvl": Family("InternVLProcessor", ("qwen2", "qwen3"), tile_axis=0),
    "qwen2_vl": Family("Qwen2VLProcessor", ("qwen2_vl_text",), grid_positions=True),
    "qwen2_5_vl": Family("Qwen2_5_VLProcessor", ("qwen2_5_vl_text",), grid_positions=True),
    "qwen3_vl": Family("Qwen3VLProcessor", ("qwen3_vl_text",), grid_positions=True),
    "qwen3_vl_moe": Family("Qwen3VLProcessor", ("qwen3_vl_moe_text",), grid_positions=True),
    "gemma3": Family("Gemma3Processor", ("gemma3_text",), tile_axis=0, two_way_images=True),
}
_FIXED_ROTATIONS = {"default", "mrope", "linear", "llama3", "yarn"}


def why_unproven(model: Any, processor: Any) -> str | None:
    text = model.config.get_text_config()
    family = FAMILIES.get(model.config.model_type)
    if not type(model).__module__.startswith("transformers.models."):
        return f"sharing is not proven for {type(model).__name__}"
    if family is None or text.model_type not in family.text_models:
        return f"sharing is not proven for {model.config.model_type} with {text.model_type}"
    if type(processor).__name__ != family.processor:
        return f"sharing is not proven for {type(processor).__name__}"
    if getattr(text, "use_bidirectional_attention", False) or not getattr(text, "is_causal", True):
        return "the text model is not causal"
    return None


def rotation_depends_on_length(model: Any, max_length: int) -> bool:
    text = model.config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    kinds = {each["rope_type"] for each in (rope, *rope.values()) if _names_a_rotation(each)}
    if "dynamic" in kinds and max_length <= text.max_position_embeddings:
        kinds.remove("dynamic")  # It rescales only past that length.
    return not kinds <= _FIXED_ROTATIONS


def _names_a_rotation(parameters: object) -> bool:
    return isinstance(parameters, dict) and "rope_type" in parameters
