"""The harness's transformers backends, `hf` and `hf-multimodal`."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import torch
from lm_eval.models.hf_vlms import HFMultimodalLM
from lm_eval.models.huggingface import HFLM
from more_itertools import chunked, map_reduce
from transformers import GenerationConfig

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import refuse
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.harness.adapter import local_models
from lm_eval_claimtasks.harness.backends import special_tokens
from lm_eval_claimtasks.harness.backends.asking import Done, ask_for_text, kind_of
from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.backends.stock_generation import generation_defaults, stock_batches
from lm_eval_claimtasks.harness.backends.weights import Weights, cached_commits, is_on_disk
from lm_eval_claimtasks.harness.backends.weights_in_memory import WeightsInMemory
from lm_eval_claimtasks.harness.requests.request import Request


class HFBackend(Backend):
    def _arguments(self) -> dict[str, Any]:
        lm = self.lm
        return {
            **self.given,
            "revision": lm.revision,
            "peft": lm.peft,
            "delta": lm.delta,
            "dtype": getattr(lm.model, "dtype", None),
            "quantization": getattr(lm.config, "quantization_config", None),
        }

    @cached_property
    def _weights(self) -> Weights:
        lm, given = self.lm, self.given
        if not isinstance(lm.pretrained, str) or not given:
            # The caller made the model, and may have trained it since it was read.
            return WeightsInMemory(lm.model, lm.tokenizer)
        subfolder = given.get("subfolder") or ""
        others = lm.peft, lm.delta, given.get("tokenizer")
        files = [str(PurePosixPath(subfolder, given.get("gguf_file") or "config.json"))]
        commits = []
        for name in (lm.pretrained, *others):
            commits += cached_commits(name, lm.revision, files)
        if not commits and not is_on_disk(lm.pretrained):
            return WeightsInMemory(lm.model, lm.tokenizer)
        paths = [str(Path(lm.pretrained, subfolder)), *others]
        return Weights(paths, commits, marks_in_0_2=[None])

    def image_limits(self) -> dict[str, Any]:
        return {**super().image_limits(), **getattr(self.lm, "pixels", {})}

    def prompt_key(self, request: Request) -> object:
        return special_tokens.prompt_key(self.lm, request)

    def _settle(self, decoding: Decoding) -> Decoding:
        known = vars(GenerationConfig())
        refuse(
            (name for name in decoding.other if name not in known),
            "Generation settings that transformers does not have",
            "Take them out. Arguments for the chat template go in --model_args.",
        )
        return super()._settle(decoding)

    def ask(self, requests: Sequence[Request], done: Done) -> None:
        # `generate` would put a limit in the model's generation_config.json before the task's.
        with overridden(generation_defaults(self.lm), "max_new_tokens", None):
            super().ask(requests, done)

    @cached_property
    def _batch_size(self) -> int:
        return local_models.batch_size(self.lm)

    def _ask(self, requests: list[Request], done: Done) -> None:
        if type(self.lm).generate_until not in (HFLM.generate_until, HFMultimodalLM.generate_until):
            self._ask_subclass(requests, done)
            return
        seeded = [request.seeded() for request in requests]
        for position, reply in stock_batches(self.lm, seeded, self._batch_size):
            done(requests[position], reply)

    def _ask_subclass(self, requests: list[Request], done: Done) -> None:
        """A subclass's own `generate_until` must be called, although it gives only text."""
        for alike in map_reduce(requests, kind_of).values():
            is_sampled = alike[0].decoding.is_sampled
            for batch in chunked(alike, 1 if is_sampled else self._batch_size):
                if is_sampled:
                    torch.manual_seed(batch[0].seeded().args[1]["seed"])
                replies: dict[Request, Reply] = {}
                with special_tokens.tokenising_for(self.lm, batch[0]):
                    ask_for_text(self.lm, batch, replies.__setitem__)
                for request, reply in replies.items():
                    done(request, reply)
