"""Refuse a completions backend that has been given a chat API's address."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from lm_eval.api.registry import get_model

from lm_eval_claimtasks.core.errors import ClaimTasksError


def require_right_endpoint(model: object, model_args: Mapping[str, Any]) -> None:
    """`model` is a name for `--model`, or a model. Given a name, this needs no tokenizer."""
    path = urlsplit(str(model_args.get("base_url"))).path
    if not path.rstrip("/").endswith("/chat/completions"):
        return
    # Every run calls this function, and most need none of the harness's API modules.
    from lm_eval_claimtasks.harness.adapter.api_models import is_completions_class

    if is_completions_class(get_model(model) if isinstance(model, str) else type(model)):
        raise ClaimTasksError(
            "This --model sends plain prompts, and base_url is a chat API's. Use --model "
            "local-chat-completions with --apply_chat_template. For a base model, end base_url "
            "in /v1/completions."
        )
