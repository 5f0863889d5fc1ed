"""A tiny, randomly initialised DePlot, made offline."""

import string
from pathlib import Path

import torch
import transformers


def build(folder: Path) -> Path:
    """Its tables are noise with byte tokens in it; they differ by chart in text and in length."""
    pieces = ["<pad>", "</s>", "<unk>", "▁", "▁|", "<0x0A>", *string.digits, *"abcdefgh"]
    tokenizer = transformers.T5Tokenizer(vocab=[(piece, 0.0) for piece in pieces], extra_ids=0)
    images = transformers.Pix2StructImageProcessor(is_vqa=True, max_patches=64)
    transformers.Pix2StructProcessor(images, tokenizer).save_pretrained(folder)

    sizes = {"hidden_size": 32, "d_kv": 8, "d_ff": 48}
    config = transformers.Pix2StructConfig(
        text_config=sizes | {"vocab_size": len(pieces), "num_layers": 2, "num_heads": 4},
        vision_config=sizes | {"num_hidden_layers": 2, "num_attention_heads": 4, "seq_len": 128},
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        model = transformers.Pix2StructForConditionalGeneration(config)
        # At the library's scale a random model writes the same token whatever the chart.
        for name, weight in model.named_parameters():
            if weight.dim() == 2:
                fan_in = 1 if "embed" in name or "bias" in name else weight.shape[1]
                torch.nn.init.normal_(weight, std=fan_in**-0.5)
    model.decoder.lm_head.weight.data[tokenizer.eos_token_id] *= 3  # So that most tables end.
    model.save_pretrained(folder)
    return folder
