"""DePlot as its model card runs it: one chart at a time, through `generate`."""

from unittest import mock

import transformers
from transformers.models.pix2struct import image_processing_pix2struct

from lm_eval_claimtasks.benchmarks.climateviz.deplot_model import FONT, HEADER
from lm_eval_claimtasks.devices import best_device


def model_card_tables(pictures, name, max_tokens, **options):
    """Each chart's table, and whether it was cut off."""
    device = best_device()
    processor = transformers.Pix2StructProcessor.from_pretrained(name)
    model = transformers.Pix2StructForConditionalGeneration.from_pretrained(name).to(device)
    patches = processor.image_processor.max_patches
    tables = []
    for picture in pictures:
        # The processor takes no font argument, so its download is given the pack's font.
        with mock.patch.object(image_processing_pix2struct, "hf_api") as hub:
            hub().hf_hub_download.return_value = str(FONT)
            inputs = processor(
                images=picture.open(), text=HEADER, max_patches=patches, return_tensors="pt"
            )
        tokens = model.generate(**inputs.to(device), max_new_tokens=max_tokens, **options)[0]
        cut = tokens[-1].item() != processor.tokenizer.eos_token_id
        tables.append((processor.decode(tokens, skip_special_tokens=True), cut))
    return tables
