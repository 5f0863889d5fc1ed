"""Models with the shapes of real ones and random weights, which are as costly to run.

With `shrink`, the widths, head counts, depths and vocabulary are divided by that number, so that a
CPU can run them. Head widths, layer patterns and image processing stay as they are.
"""

from typing import Any

import torch
import transformers as hf

# The real tokenizers would do as well. This one is small, and the tests have it already.
TOKENIZER = "HuggingFaceTB/SmolVLM-256M-Instruct"
_MIN_VOCABULARY = 49_408  # The tokenizer's, with each family's special tokens.


def build(name: str, folder: str, device: str, dtype: str, shrink: int = 1) -> Any:
    """The processor is saved in `folder`, where the harness looks for it. The weights are not."""
    config, processor = SHAPES[name](shrink)
    processor.save_pretrained(folder)
    torch.manual_seed(0)
    with torch.device(device):
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=dtype).eval()
    model.name_or_path = folder
    model.generation_config = hf.GenerationConfig(pad_token_id=processor.tokenizer.pad_token_id)
    return model


def _shrunk(shrink: int, **sizes: int) -> dict[str, int]:
    shrunk = {name: max(1, round(size / shrink)) for name, size in sizes.items()}
    if "vocab_size" in shrunk:
        shrunk["vocab_size"] = max(shrunk["vocab_size"], _MIN_VOCABULARY)
    return shrunk


def _tokenizer(*names: str) -> Any:
    special = {f"{name}_token": f"<|{name}|>" for name in names}
    return hf.AutoTokenizer.from_pretrained(TOKENIZER, extra_special_tokens=special)


def _ids(tokenizer: Any, *names: str) -> dict[str, int]:
    return {f"{name}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for name in names}


def _template(image: str) -> str:
    return (
        "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
        "{% for part in message.content %}"
        "{{ part.text if part.type == 'text' else '" + image + "' }}"
        "{% endfor %}{{ '<|im_end|>\\n' }}{% endfor %}{{ '<|im_start|>assistant\\n' }}"
    )


def _qwen(config_class: Any, shrink: int, text: dict[str, Any], **vision: Any) -> tuple[Any, Any]:
    names = "image", "video", "vision_start", "vision_end"
    tokenizer = _tokenizer(*names)
    size = {"shortest_edge": 256 * 256, "longest_edge": 4096 * 4096}
    processor = hf.Qwen3VLProcessor(
        hf.Qwen2VLImageProcessor(size=size, patch_size=16),
        tokenizer,
        hf.Qwen3VLVideoProcessor(),
        chat_template=_template("<|vision_start|><|image|><|vision_end|>"),
    )
    vision |= _shrunk(shrink, depth=27, hidden_size=1152, intermediate_size=4304, num_heads=16)
    config = config_class(
        text_config=text | {"max_position_embeddings": 262_144},
        vision_config=vision | {"patch_size": 16, "out_hidden_size": text["hidden_size"]},
        **_ids(tokenizer, *names),
    )
    return config, processor


def _qwen3_vl(shrink: int) -> tuple[Any, Any]:
    """Qwen3-VL-8B."""
    text = _shrunk(
        shrink,
        num_hidden_layers=36,
        hidden_size=4096,
        intermediate_size=12288,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=151_936,
    )
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": [24, 20, 20]}
    return _qwen(
        hf.Qwen3VLConfig,
        shrink,
        text | {"head_dim": 128, "rope_parameters": rope},
        deepstack_visual_indexes=sorted({(index - 1) // shrink for index in (9, 17, 25)}),
    )


def _hybrid(config_class: Any, shrink: int, fixed: dict[str, int], **sizes: int) -> tuple[Any, Any]:
    """Three Gated DeltaNet layers before each attention layer."""
    heads = {"num_attention_heads": 16, "linear_num_key_heads": 16, "linear_num_value_heads": 32}
    text = _shrunk(shrink, vocab_size=248_320, **heads, **sizes)
    rope = {"rope_type": "default", "rope_theta": 1e7, "mrope_section": [11, 11, 10]}
    rope["partial_rotary_factor"] = 0.25
    return _qwen(config_class, shrink, text | fixed | {"rope_parameters": rope})


def _qwen3_5(shrink: int) -> tuple[Any, Any]:
    """transformers' default shape, of 9B weights."""
    sizes = {"hidden_size": 4096, "intermediate_size": 12288, "num_key_value_heads": 4}
    return _hybrid(hf.Qwen3_5Config, shrink, {}, num_hidden_layers=32, **sizes)


def _qwen3_5_moe(shrink: int) -> tuple[Any, Any]:
    """transformers' default shape, of 35B weights with 3B active. All 256 experts are kept."""
    sizes = {"hidden_size": 2048, "num_key_value_heads": 2, "moe_intermediate_size": 512}
    sizes["shared_expert_intermediate_size"] = 512
    experts = {"num_experts": 256, "num_experts_per_tok": 8}
    return _hybrid(hf.Qwen3_5MoeConfig, shrink, experts, num_hidden_layers=40, **sizes)


def _qwen4(shrink: int) -> tuple[Any, Any]:
    """transformers' default shape."""
    sizes = {"hidden_size": 2048, "intermediate_size": 12288, "num_key_value_heads": 2}
    sizes |= {"hc_lowrank": 320, "indexer_n_heads": 16}
    return _hybrid(hf.Qwen4Config, shrink, {}, num_hidden_layers=40, **sizes)


def _glm4v(shrink: int) -> tuple[Any, Any]:
    """GLM-4.1V-9B."""
    names = "image", "video", "image_start", "image_end"
    tokenizer = _tokenizer(*names)
    processor = hf.Glm4vProcessor(
        hf.Glm4vImageProcessor(size={"shortest_edge": 112 * 112, "longest_edge": 9_633_792}),
        tokenizer,
        hf.Glm4vVideoProcessor(),
        chat_template=_template("<|image_start|><|image|><|image_end|>"),
    )
    text = _shrunk(
        shrink,
        num_hidden_layers=40,
        hidden_size=4096,
        intermediate_size=13696,
        num_attention_heads=32,
        num_key_value_heads=2,
        vocab_size=151_552,
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [8, 12, 12]}
    rope["partial_rotary_factor"] = 0.5
    vision = _shrunk(shrink, depth=24, num_heads=12, intermediate_size=13696)
    vision |= {"hidden_size": 128 * vision["num_heads"], "out_hidden_size": text["hidden_size"]}
    config = hf.Glm4vConfig(
        text_config=text | {"rope_parameters": rope},
        vision_config=vision,
        **_ids(tokenizer, *names),
    )
    return config, processor


def _mistral3(shrink: int) -> tuple[Any, Any]:
    """Mistral Small 3.1, 24B."""
    tokenizer = _tokenizer("image", "image_break", "image_end")
    processor = hf.PixtralProcessor(
        hf.PixtralImageProcessor(size={"longest_edge": 1540}, patch_size=14),
        tokenizer,
        patch_size=14,
        spatial_merge_size=2,
        chat_template=_template("<|image|>"),
        image_token="<|image|>",
        image_break_token="<|image_break|>",
        image_end_token="<|image_end|>",
    )
    text = _shrunk(
        shrink,
        num_hidden_layers=40,
        hidden_size=5120,
        intermediate_size=32768,
        num_attention_heads=32,
        num_key_value_heads=8,
        vocab_size=131_072,
    )
    vision = _shrunk(
        shrink,
        num_hidden_layers=24,
        hidden_size=1024,
        intermediate_size=4096,
        num_attention_heads=16,
    )
    config = hf.Mistral3Config(
        text_config=text | {"model_type": "mistral", "head_dim": 128, "sliding_window": None},
        vision_config=vision | {"model_type": "pixtral", "patch_size": 14, "image_size": 1540},
        image_token_index=processor.image_token_id,
    )
    return config, processor


def _gemma4(shrink: int) -> tuple[Any, Any]:
    """transformers' default shape, with the last 12 of its 30 layers sharing keys and values."""
    names = "image", "boi", "eoi", "audio", "boa", "eoa", "video"
    tokenizer = _tokenizer(*names)
    processor = hf.Gemma4Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(),
        tokenizer,
        hf.Gemma4VideoProcessor(),
        chat_template=_template("<|image|>"),
    )
    text = _shrunk(
        shrink,
        hidden_size=2304,
        intermediate_size=9216,
        hidden_size_per_layer_input=256,
        num_attention_heads=8,
        num_key_value_heads=4,
        vocab_size=262_144,
    )
    # Whole runs of five sliding layers and a global one, with at least one run of each kind.
    storing, sharing = (6 * max(1, round(runs / shrink)) for runs in (3, 2))
    text |= {"num_hidden_layers": storing + sharing, "num_kv_shared_layers": sharing}
    text |= {"vocab_size_per_layer_input": text["vocab_size"], "final_logit_softcapping": 30.0}
    vision = _shrunk(shrink, num_hidden_layers=16, intermediate_size=3072, num_attention_heads=12)
    heads = vision["num_attention_heads"]
    vision |= {"hidden_size": 64 * heads, "num_key_value_heads": heads}
    config = hf.Gemma4Config(
        text_config=text, vision_config=vision, **_ids(tokenizer, "image", "video", "audio")
    )
    return config, processor


SHAPES = {
    "random-8b": _qwen3_vl,
    "random-qwen3_5": _qwen3_5,
    "random-qwen3_5_moe": _qwen3_5_moe,
    "random-qwen4": _qwen4,
    "random-glm4v": _glm4v,
    "random-mistral3": _mistral3,
    "random-gemma4": _gemma4,
}
