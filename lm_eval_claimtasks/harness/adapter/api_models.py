"""The private parts of the harness's API models, and the differences between their classes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lm_eval.models.anthropic_llms import AnthropicChat
from lm_eval.models.api_models import TemplateAPI
from lm_eval.models.litellm_llms import LiteLLMChatCompletion
from lm_eval.models.openai_completions import (
    LocalChatCompletion,
    LocalCompletionsAPI,
    OpenAIChatCompletion,
)

STOCK_TIMEOUT = 300
STOCK_TRIES = 3


def is_completions_class(kind: type) -> bool:
    """Whether it sends a plain prompt. The chat classes derive from the same base."""
    is_chat = issubclass(kind, LocalChatCompletion | AnthropicChat)
    return issubclass(kind, LocalCompletionsAPI) and not is_chat


class APIModel:
    """A `TemplateAPI`. Making one fails if the harness has renamed an attribute."""

    def __init__(self, lm: Any) -> None:
        self.lm = lm
        self.seed: int = lm._seed
        self.concurrent: int = lm._concurrent
        self.batch_size: int = lm._batch_size
        self.given_headers: dict[str, str] = lm._header or {}
        self.given_eos: str | None = lm._eos_string

        self.is_openai_style_chat = isinstance(lm, LocalChatCompletion)
        self.is_anthropic = isinstance(lm, AnthropicChat)
        self.is_chat = self.is_openai_style_chat or self.is_anthropic
        self.is_litellm = type(lm).model_call is LiteLLMChatCompletion.model_call
        self.has_own_client = type(lm).model_call is not TemplateAPI.model_call

    def create_payload(self, prompt: Any, settings: dict[str, Any]) -> dict[str, Any]:
        # Asked for `eos_string`, a chat model warns that it has no tokenizer.
        eos = self.given_eos if self.is_chat else self.lm.eos_string
        payload: dict[str, Any] = self.lm._create_payload(
            prompt, generate=True, gen_kwargs=dict(settings), eos=eos
        )
        if isinstance(self.lm, OpenAIChatCompletion):
            # It changes these two for any model with a 5 in its name.
            stops = [*settings["until"], eos] if eos else settings["until"]
            payload |= {"temperature": settings["temperature"], "stop": settings.get("stop", stops)}
        return payload

    def litellm_completion(self, **arguments: Any) -> Any:
        """The model's own `model_call` drops the address and the key, and cannot stream."""
        return self.lm._litellm.completion(**arguments)

    @contextmanager
    def refusing_unsupported_settings(self) -> Iterator[None]:
        """The harness tells litellm to leave such settings out in silence."""
        if not self.is_litellm:
            yield
            return
        litellm = self.lm._litellm
        before, litellm.drop_params = litellm.drop_params, False
        try:
            yield
        finally:
            litellm.drop_params = before
