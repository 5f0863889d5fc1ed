"""What Gemma's multimodal wrappers do around their text models, which the engine calls directly."""

from dataclasses import replace
from typing import Any

import torch

from lm_eval_claimtasks.engines.vlm.text_model import TextModel, TokenBatch


class Gemma3TextModel(TextModel):
    def _has_two_way_images(self, window: int | None) -> bool:
        return True


class Gemma4TextModel(TextModel):
    def _inputs(self, batch: TokenBatch) -> dict[str, Any]:
        # A placeholder for an image, a video or a sound is embedded as the padding token.
        pad = self._config.pad_token_id
        image, video, audio = self._model.model.get_placeholder_mask(batch.ids)
        ids = torch.where(image | video | audio, pad, batch.ids)
        inputs = super()._inputs(replace(batch, ids=ids))
        if self._config.hidden_size_per_layer_input:
            text_ids = torch.where(ids < 0, pad, ids)
            inputs["per_layer_inputs"] = self._decoder.get_per_layer_inputs(text_ids[None], None)
        # The last layers store no keys or values, so they need to run only on the newest tokens.
        inputs["logits_to_keep"] = batch.sequences
        return inputs

    def _head(self, hidden: torch.Tensor) -> torch.Tensor:
        logits = super()._head(hidden)
        if (cap := self._config.final_logit_softcapping) is not None:
            logits.div_(cap).tanh_().mul_(cap)
        return logits

    def _has_two_way_images(self, window: int | None) -> bool:
        return window is not None and self._config.use_bidirectional_attention == "vision"
