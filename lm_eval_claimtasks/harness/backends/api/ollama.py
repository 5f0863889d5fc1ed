"""Find out whether Ollama has dropped the start of a prompt, which it does silently.

It makes a message of each text and image, and drops the oldest until the rest fit its context.
Our images come first.
"""

from collections.abc import Callable, Mapping
from typing import Any, NoReturn

from lm_eval_claimtasks.core.errors import ClaimTasksError, log
from lm_eval_claimtasks.core.reply import Reply, Usage
from lm_eval_claimtasks.harness.backends.api.chat_messages import Messages

FINGERPRINT = "fp_ollama"
"""The `system_fingerprint` of all its responses."""

# Generous bounds. A text has at most one token a byte.
_MOST_TOKENS_AN_IMAGE = 8192
_MOST_TOKENS_A_TEMPLATE = 512
_EXTRA_MESSAGE = {"role": "user", "content": "This line shows whether the whole prompt is read."}
_ADVICE = "Start it with a longer context, as in OLLAMA_CONTEXT_LENGTH=32768 ollama serve."


class OllamaContext:
    def __init__(self, running: Any, model: str) -> None:
        """`running` is the response to `GET /api/ps`, once the model is loaded."""
        self._length = _context_length(running, model)
        self._has_warned = False

    def require_whole_prompt(
        self, chat: Messages, reply: Reply, count_tokens: Callable[[Messages], Usage | None]
    ) -> None:
        """`count_tokens` sends a chat for its token counts alone."""
        usage = reply.usage
        reply_tokens = usage.completion_tokens if usage else len(reply.text.encode())
        if self._length and _most_tokens(chat) + reply_tokens <= self._length:
            return
        if usage is None:
            self._refuse("gave no token counts, so it may have dropped the start of a prompt")
        if self._length and usage.prompt_tokens + reply_tokens > self._length:
            self._refuse("had no room for both a prompt and its reply")
        # An extra first message is the first to be dropped. If it is counted, nothing was.
        longer = count_tokens(_with_extra_first_message(chat))
        if longer is None or longer.prompt_tokens <= usage.prompt_tokens:
            self._refuse("dropped the start of a prompt, where the image or other evidence stands")
        if not self._has_warned:
            self._has_warned = True
            log.warning(
                "Ollama's context may be too short for these prompts, so each is sent twice, to "
                "check that none of it is dropped. %s",
                _ADVICE,
            )

    def _refuse(self, what_it_did: str) -> NoReturn:
        length = f" Its context is {self._length:,} tokens." if self._length else ""
        raise ClaimTasksError(f"Ollama {what_it_did}.{length} {_ADVICE} Nothing was scored.")


def _context_length(running: Any, model: str) -> int | None:
    models = running.get("models") if isinstance(running, Mapping) else None
    for entry in models or ():
        if entry.get("name") in (model, f"{model}:latest"):
            length: int | None = entry.get("context_length")
            return length
    return None


def _most_tokens(chat: Messages) -> int:
    total = _MOST_TOKENS_A_TEMPLATE
    for message in chat:
        content = message["content"]
        parts = [{"text": content}] if isinstance(content, str) else content
        for part in parts:
            total += len(part["text"].encode()) if "text" in part else _MOST_TOKENS_AN_IMAGE
    return total


def _with_extra_first_message(chat: Messages) -> Messages:
    first = 1 if chat[0]["role"] == "system" else 0  # A system message is never dropped.
    return [*chat[:first], _EXTRA_MESSAGE, *chat[first:]]
