"""The models whose replies are tested to be the stock backend's when work is shared."""

from dataclasses import dataclass
from typing import Any

import transformers

from lm_eval_claimtasks.engines.vlm.gemma import Gemma3TextModel, Gemma4TextModel
from lm_eval_claimtasks.engines.vlm.qwen4 import Qwen4TextModel
from lm_eval_claimtasks.engines.vlm.text_model import TextModel


@dataclass(frozen=True)
class Family:
    text_types: tuple[str, ...]
    """The `model_type` of each text model that is tested with this family's vision tower."""
    text_model: type[TextModel] = TextModel
    tile_axis: int | None = None
    """The axis of `pixel_values` whose tiles the vision tower encodes independently."""
    grid_positions: bool = False
    """Rotary positions have three axes and follow the image's grid."""
    batches_images: bool = True
    """False if the tower's cost grows with the square of the number of images in a call."""


FAMILIES = {
    "idefics3": Family(("llama",), tile_axis=1),
    "smolvlm": Family(("llama",), tile_axis=1),
    "llava": Family(("llama", "mistral", "qwen2"), tile_axis=0),
    "internvl": Family(("qwen2", "qwen3"), tile_axis=0),
    "qwen2_vl": Family(("qwen2_vl_text",), grid_positions=True),
    "qwen2_5_vl": Family(("qwen2_5_vl_text",), grid_positions=True),
    "qwen3_vl": Family(("qwen3_vl_text",), grid_positions=True),
    "qwen3_vl_moe": Family(("qwen3_vl_moe_text",), grid_positions=True),
    "qwen3_5": Family(("qwen3_5_text",), grid_positions=True),
    "qwen3_5_moe": Family(("qwen3_5_moe_text",), grid_positions=True),
    "qwen4": Family(("qwen4_text",), Qwen4TextModel, grid_positions=True),
    "glm4v": Family(("glm4v_text",), grid_positions=True),
    "mistral3": Family(("mistral", "ministral3"), batches_images=False),
    "gemma3": Family(("gemma3_text",), Gemma3TextModel, tile_axis=0),
    "gemma4": Family(("gemma4_text",), Gemma4TextModel),
}
_FIXED_ROTATIONS = {"default", "mrope", "linear", "llama3", "yarn", "proportional"}


def family_of(model: Any) -> Family:
    return FAMILIES[model.config.model_type]


def why_unproven(model: Any, processor: Any) -> str | None:
    """Why the engine does not take this model, or None if it does."""
    config, text = model.config, model.config.get_text_config()
    family = FAMILIES.get(config.model_type)
    if family is None or text.model_type not in family.text_types:
        return f"sharing is not proven for {config.model_type} with {text.model_type}"
    # Remote code and PEFT adapters keep the `model_type` of the model that they change.
    if type(model) is not transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING.get(type(config), None):
        return f"sharing is not proven for {type(model).__name__}"
    if type(processor) is not transformers.PROCESSOR_MAPPING[type(config)]:
        return f"sharing is not proven for {type(processor).__name__}"
    is_two_way = getattr(text, "use_bidirectional_attention", None) in (True, "all")
    if is_two_way or not getattr(text, "is_causal", True):
        return "the text model is not causal"
    return None


def rotation_depends_on_length(model: Any, max_length: int) -> bool:
    """Whether a token's rotary position changes with the length of the batch that it is in."""
    text = model.config.get_text_config()
    rope = getattr(text, "rope_parameters", None) or {}
    # Either one set of parameters, or a set for each type of layer.
    parameter_sets = [rope] if "rope_type" in rope else rope.values()
    kinds = {each.get("rope_type", "default") for each in parameter_sets if isinstance(each, dict)}
    if "dynamic" in kinds and max_length <= text.max_position_embeddings:
        kinds.remove("dynamic")  # It rescales only past that length.
    return not kinds <= _FIXED_ROTATIONS
