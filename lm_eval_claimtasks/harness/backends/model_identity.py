"""The name and the arguments that identify a harness model in the reply cache."""

import json
from collections.abc import Mapping
from typing import Any

from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.harness.results.redaction import is_secret, redacted

SIZE_OPTIONS = ("image_width", "image_height", "image_max_side")
# Arguments that say where or how fast a model runs, or that are recorded elsewhere. Any other
# is part of the model's identity, so an unknown one causes a cache miss, never a wrong reply.
_NOT_THE_MODEL = {
    *("model", "pretrained", "base_url", "seed", "max_gen_toks", "trust_remote_code", "max_images"),
    *("num_concurrent", "max_retries", "timeout", "verify_certificate", "ca_cert_path"),
    *("device", "device_map", "batch_size", "max_batch_size", "parallelize", "cache_dir"),
    *("max_memory_per_gpu", "max_cpu_memory", "offload_folder", "max_length", "max_model_len"),
    *("tensor_parallel_size", "data_parallel_size", "pipeline_parallel_size", "max_num_seqs"),
    *("gpu_memory_utilization", "enforce_eager", "max_num_batched_tokens", "limit_mm_per_prompt"),
    *("enable_thinking", "chat_template_args", "interleave", "mm_processor_kwargs"),
    *("min_pixels", "max_pixels", *SIZE_OPTIONS),
}


def name_of(lm: Any, arguments: Mapping[str, Any]) -> str:
    """Backends keep the name in different places. The last resort is the name of the class."""
    model = getattr(lm, "model", None)
    candidates = (
        getattr(lm, "peft", None),
        getattr(lm, "pretrained", None),
        model,
        arguments.get("model") or arguments.get("pretrained"),
        getattr(model, "name_or_path", None),
    )
    for name in candidates:
        if name and isinstance(name, str):
            return name
    return type(lm).__name__


def identifying_settings(arguments: Mapping[str, Any]) -> dict[str, Any]:
    settings = {
        name: value
        for name, value in arguments.items()
        if not (name in _NOT_THE_MODEL or is_secret(name) or is_meant_for_us(name))
    }
    return as_json(redacted(settings))


def template_settings(lm: Any, template_arguments: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(template_arguments)
    if getattr(lm, "interleave", True) is False:
        settings["interleave"] = False
    if end := think_end(lm):
        settings["think_end_token"] = end
    return as_json(settings)


def think_end(lm: Any) -> str | None:
    """The backend's `think_end_token` as text."""
    token = getattr(lm, "think_end_token", None)
    return lm.tokenizer.decode([token]) if isinstance(token, int) else token


def as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(settings, default=str, sort_keys=True)))
