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
    """Save a model of `FAMILIES` or `OTHER_FAMILIES` in `folder`, for `pretrained=folder`."""
    config, processor = (FAMILIES | OTHER_FAMILIES)[family]()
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
            # Gemma 4 does not scale its attention scores down.
            torch.nn.init.constant_(weight, 0.5 if model.config.model_type == "gemma4" else 3.0)
        elif "A_log" in name:  # Slow decay, so that a recurrent state remembers the image.
            torch.nn.init.uniform_(weight, -6.0, -2.0)


def _keep_replies_legible(model, tokenizer):
    """Stray bytes all decode to one character, which would hide a difference."""
    for token in range(len(tokenizer)):
        if not tokenizer.decode(token).isalnum() and token != tokenizer.eos_token_id:
            model.get_output_embeddings().weight.data[token] = 0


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


def _template(image, start="", reply_start=""):
    """`reply_start` is written only before the new reply, as an opened thinking block is."""
    return (
        start + "{% for message in messages %}{{ message.role }}: {% for part in message.content %}"
        "{{ part.text if part.type == 'text' else '" + image + "' }}"
        "{% endfor %}{{ '" + _END + "\\n' }}{% endfor %}"
        "{% if add_generation_prompt %}assistant:" + reply_start + "{% endif %}"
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


def _qwen(
    config_class, processor_class, video_processor_class, vision, rotary=1.0, reply_start="", **text
):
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
        chat_template=_template("<|vision_start|><|image_pad|><|vision_end|>", "", reply_start),
    )
    rope = {"rope_type": "default", "rope_theta": 10000.0, "mrope_section": [2, 3, 3]}
    rope["partial_rotary_factor"] = rotary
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


def _qwen3_5(config_class=hf.Qwen3_5Config, attention="full_attention", **text):
    vision = {**_QWEN_VISION, "num_position_embeddings": 16}
    return _qwen(
        *(config_class, hf.Qwen3VLProcessor, hf.Qwen3VLVideoProcessor, vision),
        rotary=0.5,
        reply_start="<t>",
        head_dim=32,
        layer_types=["linear_attention", attention, "linear_attention"],
        linear_num_key_heads=2,
        linear_num_value_heads=4,
        linear_key_head_dim=16,
        linear_value_head_dim=8,
        **text,
    )


def _qwen3_5_moe():
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    return _qwen3_5(hf.Qwen3_5MoeConfig, shared_expert_intermediate_size=32, **experts)


def _qwen4():
    indexer = {"indexer_n_heads": 2, "indexer_head_dim": 16, "indexer_budget": 1024}
    return _qwen3_5(hf.Qwen4Config, "indexed_attention", hc_count=2, hc_lowrank=8, **indexer)


def _glm4v():
    marks = [f"<|{end}_of_{kind}|>" for kind in ("image", "video") for end in ("begin", "end")]
    tokenizer = _tokenizer(*marks, image_token="<|image|>", video_token="<|video|>")
    size = {"shortest_edge": 2 * 32 * 32, "longest_edge": 2 * 96 * 96}
    processor = hf.Glm4vProcessor(
        hf.Glm4vImageProcessor(size=size, patch_size=8),
        tokenizer,
        hf.Glm4vVideoProcessor(),
        chat_template=_template("<|begin_of_image|><|image|><|end_of_image|>"),
    )
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    vision = {"depth": 2, "num_heads": 2, "patch_size": 8, "image_size": 32, **_QWEN_VISION}
    names = [f"{kind}_{end}_token_id" for kind in ("image", "video") for end in ("start", "end")]
    config = hf.Glm4vConfig(
        vision_config=vision,
        text_config=_text(tokenizer, rope_parameters=rope | {"partial_rotary_factor": 0.5}),
        image_token_id=tokenizer.image_token_id,
        video_token_id=tokenizer.video_token_id,
        **dict(zip(names, tokenizer.convert_tokens_to_ids(marks), strict=True)),
    )
    return config, processor


def _mistral3(text_model="mistral", **text):
    tokenizer = _tokenizer("[IMG]", "[IMG_BREAK]", "[IMG_END]")
    processor = hf.PixtralProcessor(
        hf.PixtralImageProcessor(size={"longest_edge": 96}, patch_size=8),
        tokenizer,
        patch_size=8,
        spatial_merge_size=2,
        chat_template=_template("[IMG]", start="{{ bos_token }}"),
    )
    config = hf.Mistral3Config(
        vision_config={**_VISION, "model_type": "pixtral", "image_size": 96},
        text_config=_text(tokenizer, model_type=text_model, head_dim=16, **text),
        image_token_index=processor.image_token_id,
        tie_word_embeddings=False,
    )
    return config, processor


def _ministral3():
    """Queries are scaled up after each 64 positions."""
    rope = {"rope_type": "yarn", "rope_theta": 1e4, "factor": CONTEXT / 64}
    rope |= {"original_max_position_embeddings": 64, "llama_4_scaling_beta": 0.5}
    return _mistral3("ministral3", rope_parameters=rope)


def _gemma4(**text):
    names = ("image", "boi", "eoi", "audio", "boa", "eoa")
    tokenizer = _tokenizer("<|video|>", **{f"{name}_token": f"<|{name}|>" for name in names})
    processor = hf.Gemma4Processor(
        hf.Gemma4AudioFeatureExtractor(),
        hf.Gemma4ImageProcessor(patch_size=4, max_soft_tokens=70, pooling_kernel_size=2),
        tokenizer,
        hf.Gemma4VideoProcessor(),
        chat_template=_template("<|image|>", start="{{ bos_token }}"),
    )
    vision = {"num_key_value_heads": 2, "head_dim": 16, "position_embedding_size": 64}
    config = hf.Gemma4Config(
        vision_config={**_VISION, **vision, "patch_size": 4, "pooling_kernel_size": 2},
        text_config=_text(
            tokenizer,
            num_hidden_layers=4,
            layer_types=["sliding_attention", "full_attention"] * 2,
            head_dim=16,
            global_head_dim=32,
            sliding_window=SLIDING_WINDOW,
            final_logit_softcapping=3.0,
            vocab_size_per_layer_input=len(tokenizer),
            **text,
        ),
        **{
            f"{name}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>")
            for name in ("image", "video", "audio", "boi", "eoi")
        },
        tie_word_embeddings=False,
    )
    return config, processor


def _gemma4_large():
    """As in the larger sizes: two-way images, keys that serve as values, and experts."""
    return _gemma4(
        hidden_size_per_layer_input=0,
        use_bidirectional_attention="vision",
        attention_k_eq_v=True,
        num_global_key_value_heads=1,
        enable_moe_block=True,
        num_experts=4,
        top_k_experts=2,
        moe_intermediate_size=16,
    )


def _llava_next():
    tokenizer = _tokenizer(image_token="<image>")
    grids = [[32, 64], [64, 32], [64, 64]]
    processor = hf.LlavaNextProcessor(
        hf.LlavaNextImageProcessor(
            size={"shortest_edge": 32}, crop_size=_SQUARE, image_grid_pinpoints=grids
        ),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("<image>"),
    )
    config = hf.LlavaNextConfig(
        vision_config={**_VISION, "model_type": "clip_vision_model"},
        text_config=_text(tokenizer, model_type="llama"),
        image_token_index=tokenizer.image_token_id,
        image_grid_pinpoints=grids,
    )
    return config, processor


def _llama4():
    names = ("image", "image_start", "image_end", "patch", "tile_x_separator", "tile_y_separator")
    tokenizer = _tokenizer(*(f"<|{name}|>" for name in names))
    processor = hf.Llama4Processor(
        hf.Llama4ImageProcessor(size=_SQUARE, max_patches=4),
        tokenizer,
        patch_size=8,
        chat_template=_template("<|image|>"),
    )
    widths = {"vision_output_dim": 32, "projector_input_dim": 32, "projector_output_dim": 32}
    config = hf.Llama4Config(
        vision_config={**_VISION, **widths, "intermediate_size": 128},
        text_config=_text(tokenizer, head_dim=16, num_local_experts=2, intermediate_size_mlp=96),
        image_token_index=tokenizer.convert_tokens_to_ids("<|patch|>"),
    )
    return config, processor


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
        chat_template=_template("<start_of_image>", start="{{ bos_token }}"),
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
    "qwen3_5": _qwen3_5,
    "qwen3_5_moe": _qwen3_5_moe,
    "qwen4": _qwen4,
    "glm4v": _glm4v,
    "mistral3": lambda: _mistral3(sliding_window=SLIDING_WINDOW),
    "ministral3": _ministral3,
    "gemma4": lambda: _gemma4(hidden_size_per_layer_input=8, num_kv_shared_layers=2),
    "gemma4_large": _gemma4_large,
}
OTHER_FAMILIES = {"llava_next": _llava_next, "llama4": _llama4}
"""Those that the cached backend's engine does not take."""
