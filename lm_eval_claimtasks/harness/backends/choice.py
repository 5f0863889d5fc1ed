"""Which kind of backend a harness model is."""

import sys
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_claimtasks.harness.backends.base import Backend
from lm_eval_claimtasks.harness.hooks.invocation import Invocation


def backend_for(lm: Any, invocation: Invocation) -> Backend:
    lm = lm.lm if isinstance(lm, CachingLM) else lm
    return _backend_class(lm)(lm, invocation)


def _backend_class(lm: Any) -> type[Backend]:
    """A model's module is imported already. Importing the others would load torch or vLLM."""
    cached = sys.modules.get("lm_eval_claimtasks.harness.backends.cached.model")
    if cached and isinstance(lm, cached.CachedMultimodalLM):
        from lm_eval_claimtasks.harness.backends.cached.cached_backend import CachedBackend

        return CachedBackend
    huggingface = sys.modules.get("lm_eval.models.huggingface")
    if huggingface and isinstance(lm, huggingface.HFLM):
        from lm_eval_claimtasks.harness.backends.hf import HFBackend

        return HFBackend
    vllm = sys.modules.get("lm_eval.models.vllm_causallms")
    if vllm and isinstance(lm, vllm.VLLM):
        from lm_eval_claimtasks.harness.backends.vllm import VLLMBackend

        return VLLMBackend
    apis = sys.modules.get("lm_eval.models.api_models")
    if apis and isinstance(lm, apis.TemplateAPI):
        from lm_eval_claimtasks.harness.backends.api.backend import APIBackend

        return APIBackend
    return Backend
