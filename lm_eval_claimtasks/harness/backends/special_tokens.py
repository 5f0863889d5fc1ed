"""Tokenise our prompts as transformers' own `apply_chat_template` does.

The harness renders a chat to text and tokenises that with the tokenizer's special tokens. So an
image prompt would start with two BOS tokens when the template writes one, as Gemma's does.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from lm_eval_claimtasks.core.attributes import overridden
from lm_eval_claimtasks.harness.requests.request import Request


def omits_special_tokens(lm: Any, request: Any) -> bool:
    """Whether to tokenise with `add_special_tokens=False`. Other tasks are left as they are."""
    if not isinstance(request, Request):
        return False
    if _starts_with_bos(lm, request):
        return True
    # A processor adds special tokens to any other prompt, but a tokenizer adds none to a chat.
    if not request.chat or hasattr(lm, "processor") or getattr(lm, "backend", None) == "seq2seq":
        return False
    return not getattr(lm, "add_bos_token", None)


def prompt_key(lm: Any, request: Request) -> object:
    """Marked where 0.1.0 and 0.2.0 sent other token ids, so that their replies are not reused."""
    if _differs_from_harness(lm, request):
        return [request.prompt, "without special tokens"]
    return request.prompt


def _differs_from_harness(lm: Any, request: Request) -> bool:
    if not omits_special_tokens(lm, request):
        return False
    if request.pictures:
        return _has_special_tokens(lm.processor.tokenizer)
    if _starts_with_bos(lm, request) or lm.add_bos_token is False:
        return False
    return _has_special_tokens(lm.tokenizer)


def encode(lm: Any, request: Any) -> list[int]:
    """The prompt's token ids, before any image's placeholder is expanded."""
    if omits_special_tokens(lm, request):
        return list(lm.tok_encode(request.args[0], add_special_tokens=False))
    return list(lm.tok_encode(request.args[0]))


def tokenising_for(lm: Any, request: Any) -> AbstractContextManager[None]:
    """Within this, the backend's own methods add special tokens only if this request needs them."""
    if not omits_special_tokens(lm, request):
        return nullcontext()
    if request.pictures:
        return overridden(lm, "processor", _WithoutSpecialTokens(lm.processor))
    return overridden(lm, "add_bos_token", False)


class _WithoutSpecialTokens:
    def __init__(self, processor: Any) -> None:
        self._processor = processor

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._processor(*args, **kwargs | {"add_special_tokens": False})

    def __getattr__(self, name: str) -> Any:
        return getattr(self._processor, name)


def _starts_with_bos(lm: Any, request: Request) -> bool:
    bos = getattr(lm.tokenizer, "bos_token", None)  # Not every tokenizer is transformers'.
    return bool(bos) and request.prompt.startswith(bos)


def _has_special_tokens(tokenizer: Any) -> bool:
    return bool(tokenizer.encode("", add_special_tokens=True))
