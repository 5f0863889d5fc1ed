"""The classes in transformers' model files that compute what torch's `rms_norm` does."""

from functools import cache


@cache
def plain_rms_norms() -> frozenset[type]:
    """Each spells out the formula in seven kernels. They are imported late, since that is slow."""
    from transformers.models.llama.modeling_llama import LlamaRMSNorm
    from transformers.models.mistral.modeling_mistral import MistralRMSNorm
    from transformers.models.qwen2.modeling_qwen2 import Qwen2RMSNorm
    from transformers.models.qwen2_5_vl.modeling_qwen2_5_vl import Qwen2_5_VLRMSNorm
    from transformers.models.qwen2_vl.modeling_qwen2_vl import Qwen2VLRMSNorm
    from transformers.models.qwen3.modeling_qwen3 import Qwen3RMSNorm
    from transformers.models.qwen3_vl.modeling_qwen3_vl import Qwen3VLTextRMSNorm
    from transformers.models.qwen3_vl_moe.modeling_qwen3_vl_moe import Qwen3VLMoeTextRMSNorm

    return frozenset(
        {
            LlamaRMSNorm,
            MistralRMSNorm,
            Qwen2RMSNorm,
            Qwen2_5_VLRMSNorm,
            Qwen2VLRMSNorm,
            Qwen3RMSNorm,
            Qwen3VLTextRMSNorm,
            Qwen3VLMoeTextRMSNorm,
        }
    )
