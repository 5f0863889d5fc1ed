"""What can be known of the weights behind an address and a model's name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit, urlunsplit

# These providers choose the weights, and name them in each response. Any other address may be
# the user's own server.
_HOSTED_DOMAINS = (
    "api.anthropic.com",
    "api.cerebras.ai",
    "api.cohere.ai",
    "api.deepinfra.com",
    "api.deepseek.com",
    "api.fireworks.ai",
    "api.groq.com",
    "api.mistral.ai",
    "api.moonshot.ai",
    "api.openai.com",
    "api.together.xyz",
    "api.x.ai",
    "dashscope-intl.aliyuncs.com",
    "dashscope.aliyuncs.com",
    "generativelanguage.googleapis.com",
    "openai.azure.com",
    "openrouter.ai",
    "router.huggingface.co",
)
# litellm's prefixes for the servers that it looks for on this machine if it is given no address.
_LOCAL_PREFIXES = ("ollama/", "ollama_chat/", "hosted_vllm/", "vllm/", "lm_studio/", "llamafile/")


@dataclass(frozen=True)
class ListedWeights:
    description: str
    """The same after a restart with the same weights."""
    is_conclusive: bool
    """False if other weights could well have the same description."""


def is_hosted(addresses: list[str], model: str) -> bool:
    """`addresses` is empty if the client finds the provider by the model's name."""
    if not addresses:
        return not model.startswith(_LOCAL_PREFIXES)
    hosts = [f".{urlsplit(address).hostname}" for address in addresses]
    endings = tuple(f".{domain}" for domain in _HOSTED_DOMAINS)
    return all(host.endswith(endings) for host in hosts)


def model_list_address(base_url: str) -> str:
    parts = urlsplit(base_url)
    root = parts.path.rstrip("/").removesuffix("/completions").removesuffix("/chat")
    return urlunsplit(parts._replace(path=f"{root}/models"))


def listed_weights(listing: Any, model: str) -> ListedWeights | None:
    """From the response to `GET /v1/models`, whatever shape it has."""
    entry = _entry_for(listing, model)
    if entry is None:
        return None
    name, owner, root = str(entry.get("id")), entry.get("owned_by"), entry.get("root")
    # vLLM's root is the weights' path. SGLang and others only repeat the name there.
    if isinstance(root, str) and root and (owner == "vllm" or root != name):
        return ListedWeights(root.rstrip("/"), is_conclusive=True)
    # Ollama's `created` is when the model was last pulled or made. Elsewhere it is the time of
    # the request, or a constant.
    if owner == "library" and entry.get("created"):
        return ListedWeights(f"{name} of Unix time {entry['created']}", is_conclusive=True)
    # llama.cpp's name is the file's unless it was given an alias. Two fine-tunes have equal sizes.
    if isinstance(meta := entry.get("meta"), Mapping) and meta.get("size"):
        description = f"{name} ({meta.get('n_params')} parameters, {meta['size']} bytes)"
        return ListedWeights(description, is_conclusive=name.endswith(".gguf"))
    if name not in (model, f"{model}:latest"):
        return ListedWeights(name, is_conclusive=False)
    return None


def _entry_for(listing: Any, model: str) -> Mapping[str, Any] | None:
    entries = listing.get("data") if isinstance(listing, Mapping) else None
    if not isinstance(entries, list):
        return None
    named = [entry for entry in entries if isinstance(entry, Mapping) and entry.get("id")]
    for entry in named:
        if entry["id"] in (model, f"{model}:latest"):
            return entry
    # llama.cpp and SGLang answer with their one model, whatever name is asked for.
    if len(named) == 1 and named[0].get("owned_by") in ("llamacpp", "sglang"):
        return named[0]
    return None
