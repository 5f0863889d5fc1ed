"""Tiny randomly initialised vision-language models, each with a processor, made offline."""

from pathlib import Path

import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

CONTEXT = 16384
SLIDING_WINDOW = 24
_END = "<end_of_utterance>"
# Tokens that span a boundary catch code that tokenises a prompt in pieces.
_MERGES = [("Ċ", "Ċ"), ("ĊĊ", "Ċ"), ("Ġ", "t"), ("h", "e"), ("Ġt", "he"), ("i", "n"), ("e", "r")]
_VISION = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
_DYNAMIC_ROPE = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
_SQUARE = {"height": 32, "width": 32}


def build(family: str, folder: Path) -> Path:
    """Save a model of one of `FAMILIES` in `folder`, for `pretrained=folder`."""
    config, processor = FAMILIES[family]()
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = hf.AutoModelForImageTextToText.from_config(config)
        _sharpen(model)
    tokenizer = processor.tokenizer
    _keep_replies_legible(model, tokenizer)
    model.generation_config = hf.GenerationConfig(
        eos_token_id=tokenizer.eos_token_id, pad_token_id=tokenizer.pad_token_id
    )
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def _sharpen(model):
    """Default weights are so small that every prompt gets the same reply."""
    for name, weight in model.named_parameters():
        if weight.ndim > 1:
            gain = 2.0 if "q_proj" in name or "k_proj" in name else 1.0
            torch.nn.init.normal_(weight, std=gain / weight[0].numel() ** 0.5)
        elif "q_norm" in name:
            torch.nn.init.constant_(weight, 3.0)


def _keep_replies_legible(model, tokenizer):
    """Stray bytes all decode to one character, which would hide a difference."""
    for token in range(len(tokenizer)):
        if not tokenizer.decode(token).isalnum() and token != tokenizer.eos_token_id:
            model.lm_head.weight.data[token] = 0


def _tokenizer(*unnamed, **named):
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + ["".join(pair) for pair in _MERGES]
    core = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, _MERGES))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    core.decoder = decoders.ByteLevel()
    core.add_special_tokens(["<s>", "<pad>", _END, *unnamed, *named.values()])
    core.post_processor = processors.TemplateProcessing(
        single="<s> $A", special_tokens=[("<s>", core.token_to_id("<s>"))]
    )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token=_END,
        pad_token="<pad>",
        extra_special_tokens=named,
        model_input_names=["input_ids", "attention_mask"],
    )


def _template(image):
    return (
        "{% for message in messages %}{{ message.role }}: {% for part in message.content %}"
        "{{ part.text if part.type == 'text' else '" + image + "' }}"
        "{% endfor %}{{ '" + _END + "\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )


def _text(tokenizer, **more):
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": 64,
        "intermediate_size": 96,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
        **more,
    }


def _tiled(config_class, processor_class, image_processor_class, **parts):
    tags = [f"<row_{row}_col_{column}>" for row in (1, 2, 3) for column in (1, 2, 3)]
    tokenizer = _tokenizer("<fake_token_around_image>", "<global-img>", "<image>", *tags)
    processor = processor_class(
        image_processor=image_processor_class(
            size={"longest_edge": 96}, max_image_size={"longest_edge": 32}
        ),
        tokenizer=tokenizer,
        image_seq_len=4,
        chat_template=_template("<image>"),
        **parts,
    )
    config = config_class(
        vision_config=_VISION,
        text_config=_text(tokenizer, model_type="llama"),
        scale_factor=2,
        image_token_id=processor.image_token_id,
        pad_token_id=tokenizer.pad_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


def _idefics3():
    return _tiled(hf.Idefics3Config, hf.Idefics3Processor, hf.Idefics3ImageProcessor)


def _smolvlm():
    classes = hf.SmolVLMConfig, hf.SmolVLMProcessor, hf.SmolVLMImageProcessor
    return _tiled(*classes, video_processor=hf.SmolVLMVideoProcessor())


def _llava(text_model="llama", **text):
    tokenizer = _tokenizer(image_token="<image>")
    processor = hf.LlavaProcessor(
        hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=_SQUARE),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )
    config = hf.LlavaConfig(
        vision_config={**_VISION, "model_type": "clip_vision_model"},
        text_config=_text(tokenizer, model_type=text_model, **text),
        image_token_index=tokenizer.image_token_id,
    )
    return config, processor


def _qwen(config_class, processor_class, video_processor_class, vision, **text):
    tokenizer = _tokenizer(
        image_token="<|image_pad|>",
        video_token="<|video_pad|>",
        vision_start_token="<|vision_start|>",
        vision_end_token="<|vision_end|>",
    )
    size = {"shortest_edge": 32 * 32, "longest_edge": 96 * 96}
    processor = processor_class(
        hf.Qwen2VLImageProcessor(size=size, patch_size=8),
        tokenizer,
        video_processor_class(),
        chat_template=_template("<|vision_start|><|image_pad|><|vision_end|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 3, 3]}
    config = config_class(
        vision_config={"depth": 2, "num_heads": 2, "patch_size": 8, **vision},
        text_config=_text(tokenizer, rope_parameters=rope, **text),
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        vision_start_token_id=tokenizer.vision_start_token_id,
        vision_end_token_id=tokenizer.vision_end_token_id,
    )
    return config, processor


def _qwen2_vl():
    vision = {"embed_dim": 32, "hidden_size": 64}
    return _qwen(hf.Qwen2VLConfig, hf.Qwen2VLProcessor, hf.Qwen2VLVideoProcessor, vision)


_QWEN_VISION = {"hidden_size": 32, "intermediate_size": 48, "out_hidden_size": 64}


def _qwen2_5_vl():
    vision = {**_QWEN_VISION, "window_size": 32, "fullatt_block_indexes": [1]}
    return _qwen(hf.Qwen2_5_VLConfig, hf.Qwen2_5_VLProcessor, hf.Qwen2VLVideoProcessor, vision)


def _qwen3_vl(config_class=hf.Qwen3VLConfig, **text):
    vision = {**_QWEN_VISION, "num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]}
    classes = config_class, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor
    return _qwen(*classes, vision, head_dim=16, **text)


def _qwen3_vl_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    return _qwen3_vl(hf.Qwen3VLMoeConfig, **experts)


def _internvl(text_model="qwen2", **text):
    tokenizer = _tokenizer(
        start_image_token="<img>",
        end_image_token="</img>",
        context_image_token="<IMG_CONTEXT>",
        video_token="<video>",
    )
    processor = hf.InternVLProcessor(
        hf.GotOcr2ImageProcessor(size=_SQUARE, max_patches=6),
        tokenizer,
        hf.InternVLVideoProcessor(),
        image_seq_length=4,
        chat_template=_template("<IMG_CONTEXT>"),
    )
    config = hf.InternVLConfig(
        vision_config=_VISION,
        text_config=_text(tokenizer, model_type=text_model, **text),
        image_token_id=processor.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


def _gemma3():
    tokenizer = _tokenizer(
        boi_token="<start_of_image>", eoi_token="<end_of_image>", image_token="<image_soft_token>"
    )
    processor = hf.Gemma3Processor(
        hf.Gemma3ImageProcessor(size=_SQUARE),
        tokenizer,
        image_seq_length=16,
        chat_template=_template("<start_of_image>"),
    )
    config = hf.Gemma3Config(
        vision_config=_VISION,
        text_config=_text(
            tokenizer,
            head_dim=16,
            query_pre_attn_scalar=8,
            sliding_window=SLIDING_WINDOW,
            layer_types=["sliding_attention", "full_attention", "sliding_attention"],
        ),
        mm_tokens_per_image=16,
        boi_token_index=tokenizer.boi_token_id,
        eoi_token_index=tokenizer.eoi_token_id,
        image_token_index=tokenizer.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


FAMILIES = {
    "idefics3": _idefics3,
    "smolvlm": _smolvlm,
    "llava": _llava,
    "llava_qwen2": lambda: _llava("qwen2"),
    "llava_mistral": lambda: _llava("mistral", sliding_window=SLIDING_WINDOW),
    "qwen2_vl": _qwen2_vl,
    "qwen2_5_vl": _qwen2_5_vl,
    "qwen3_vl": _qwen3_vl,
    "qwen3_vl_moe": _qwen3_vl_moe,
    "internvl": lambda: _internvl(rope_parameters=_DYNAMIC_ROPE),
    "internvl_qwen3": lambda: _internvl("qwen3", head_dim=16),
    "gemma3": _gemma3,
}
