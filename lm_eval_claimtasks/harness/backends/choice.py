"""Which kind of backend a harness model is."""

import importlib
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.hooks.invocation import Invocation

# By name, since importing the harness's classes would import torch or vLLM.
_KINDS = {
    "CachedMultimodalLM": ("hf", "CachedBackend"),
    "HFLM": ("hf", "HFBackend"),
    "VLLM": ("vllm", "VLLMBackend"),
    "TemplateAPI": ("api.backend", "APIBackend"),
}


def backend_for(lm: Any, invocation: Invocation) -> Backend:
    lm = lm.lm if isinstance(lm, CachingLM) else lm
    for kind in type(lm).__mro__:
        if kind.__name__ in _KINDS:
            module, name = _KINDS[kind.__name__]
            found: type[Backend] = getattr(importlib.import_module(f"{__package__}.{module}"), name)
            return found(lm, invocation)
    return Backend(lm, invocation)
