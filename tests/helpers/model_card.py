"""DePlot as its model card runs it: through `generate`, by default one chart at a time."""

from unittest import mock

import transformers
from more_itertools import chunked
from transformers.models.pix2struct import image_processing_pix2struct

from lm_eval_claimtasks.engines.deplot import FONT, HEADER
from lm_eval_claimtasks.engines.devices import best_device


def model_card_tables(pictures, name, max_tokens, batch_size=1, **options):
    """Each chart's table, and whether it was cut off."""
    device = best_device()
    processor = transformers.Pix2StructProcessor.from_pretrained(name)
    model = transformers.Pix2StructForConditionalGeneration.from_pretrained(name).to(device)
    patches = processor.image_processor.max_patches
    tables = []
    for batch in chunked(pictures, batch_size):
        # The processor takes no font argument, so its download is given the pack's font.
        with mock.patch.object(image_processing_pix2struct, "hf_api") as hub:
            hub().hf_hub_download.return_value = str(FONT)
            inputs = processor(
                images=[picture.open() for picture in batch],
                text=HEADER,
                max_patches=patches,
                return_tensors="pt",
            )
        for tokens in model.generate(**inputs.to(device), max_new_tokens=max_tokens, **options):
            cut = processor.tokenizer.eos_token_id not in tokens
            tables.append((processor.decode(tokens, skip_special_tokens=True), cut))
    return tables
