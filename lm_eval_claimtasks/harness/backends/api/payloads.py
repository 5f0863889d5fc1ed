"""The body of a request, made by the harness's model and then corrected."""

from typing import Any

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.reply import TOP_LOGPROBS
from lm_eval_claimtasks.harness.adapter.api_models import APIModel

LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_NOT_SETTINGS = ("model", "messages", "prompt", "system", "text", "input_ids")


def generation_settings(api: APIModel, decoding: Decoding, draw: int = 0) -> dict[str, Any]:
    """What the harness's model makes its payload from."""
    settings = decoding.gen_kwargs()
    settings.pop("detail", None)  # It goes with each image.
    if decoding.given.get("max_completion_tokens"):
        settings |= {"max_gen_toks": None, "max_completion_tokens": decoding.limit}
    if api.is_anthropic:  # That API has no seed and no logprobs.
        return settings
    seed = decoding.seed_for(draw) if draw else decoding.seed
    settings["seed"] = None if decoding.leaves_out("seed") else seed
    if decoding.logprobs:
        count = decoding.given.get("top_logprobs") or TOP_LOGPROBS
        if api.is_chat:
            settings |= {"logprobs": True, "top_logprobs": count}
        else:
            settings["logprobs"] = count
    return settings


def payload_for(api: APIModel, prompt: Any, decoding: Decoding, draw: int = 0) -> dict[str, Any]:
    made = api.create_payload(prompt, generation_settings(api, decoding, draw))
    # `transformers serve` fails on an empty list of stops, and Anthropic on a null in one.
    payload = {name: value for name, value in made.items() if value not in (None, [], [None])}
    if decoding.leaves_out("stop"):
        payload.pop("stop", None)
    for name, other_name in (LIMIT_FIELDS, LIMIT_FIELDS[::-1]):
        if name in payload and name in decoding.refused:
            payload[other_name] = payload.pop(name)
    if decoding.given.get("stream") or "stream" in decoding.refused:
        payload["stream"] = True
        if "stream_options" not in decoding.refused and not decoding.leaves_out("stream_options"):
            payload.setdefault("stream_options", {"include_usage": True})
    return payload


def settings_sent(api: APIModel, decoding: Decoding) -> dict[str, Any]:
    """A payload's fields, except the model and the prompt."""
    no_prompt = [{"role": "user", "content": ""}] if api.is_chat else ""
    payload = payload_for(api, no_prompt, decoding)
    return {name: value for name, value in payload.items() if name not in _NOT_SETTINGS}
