"""A model of Qwen3-VL-8B's shape with random weights, as costly to run as the real one."""

import torch
import transformers as hf

# The real tokenizer would do as well. This one is small, and the tests have it already.
TOKENIZER = "HuggingFaceTB/SmolVLM-256M-Instruct"
_IMAGE = "<|vision_start|><|image_pad|><|vision_end|>"
_TEMPLATE = (
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
    "{% for part in message.content %}{{ part.text if part.type == 'text' else '" + _IMAGE + "' }}"
    "{% endfor %}{{ '<|im_end|>\\n' }}{% endfor %}{{ '<|im_start|>assistant\\n' }}"
)


def build(folder: str, device: str, dtype: str, layers: int = 36, tokenizer: str = TOKENIZER):
    """The processor is saved in `folder`, where the harness looks for it. The weights are not."""
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "", "vision_end": ""}
    special = {f"{name}_token": f"<|{text or name}|>" for name, text in names.items()}
    words = hf.AutoTokenizer.from_pretrained(tokenizer, extra_special_tokens=special)
    images = hf.Qwen2VLImageProcessor(
        size={"shortest_edge": 256 * 256, "longest_edge": 4096 * 4096}, patch_size=16
    )
    processor = hf.Qwen3VLProcessor(
        images, words, hf.Qwen3VLVideoProcessor(), chat_template=_TEMPLATE
    )
    processor.save_pretrained(folder)
    config = hf.Qwen3VLConfig(
        text_config={
            "num_hidden_layers": layers,
            "hidden_size": 4096,
            "intermediate_size": 12288,
            "num_attention_heads": 32,
            "num_key_value_heads": 8,
            "head_dim": 128,
            "vocab_size": 151_936,
            "max_position_embeddings": 262_144,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 5e6,
                "mrope_section": [24, 20, 20],
            },
        },
        vision_config={
            "depth": 27,
            "hidden_size": 1152,
            "intermediate_size": 4304,
            "num_heads": 16,
            "patch_size": 16,
            "out_hidden_size": 4096,
            "deepstack_visual_indexes": [8, 16, 24],
        },
        **{f"{name}_id": words.convert_tokens_to_ids(text) for name, text in special.items()},
    )
    torch.manual_seed(0)
    with torch.device(device):
        model = hf.AutoModelForImageTextToText.from_config(config, dtype=dtype).eval()
    model.name_or_path = folder
    model.generation_config = hf.GenerationConfig(pad_token_id=words.pad_token_id)
    return model
