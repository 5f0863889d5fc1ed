"""One try at a request: it ends in a reply that has been checked, or in a `Failure`."""

from dataclasses import replace
from functools import cached_property
from typing import Any

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.reply import Reply, Usage
from lm_eval_claimtasks.files.http_session import Session
from lm_eval_claimtasks.files.retries import Failure
from lm_eval_claimtasks.harness.adapter.api_models import APIModel
from lm_eval_claimtasks.harness.backends.api import ollama
from lm_eval_claimtasks.harness.backends.api.chat_messages import Messages
from lm_eval_claimtasks.harness.backends.api.connection import Connection
from lm_eval_claimtasks.harness.backends.api.failures import failure_of
from lm_eval_claimtasks.harness.backends.api.finish_reasons import cut_off_at
from lm_eval_claimtasks.harness.backends.api.refused_defaults import RefusedDefaults
from lm_eval_claimtasks.harness.backends.api.responses import read_reply
from lm_eval_claimtasks.harness.requests.request import Request


class Client:
    """Shared by all workers. It keeps what the run has learnt about the server."""

    def __init__(self, api: APIModel, connection: Connection, is_seed_chosen: bool) -> None:
        self._lm, self._connection = api.lm, connection
        self._defaults = RefusedDefaults(api, is_seed_chosen)
        self._has_answered = False
        self._gives_finish_reasons = False
        self._is_ollama = False

    def ask(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        decoding = self._defaults.applied_to(request.decoding)
        while True:
            try:
                reply = self._exchange(session, chat or request.prompt, decoding, request.draw)
                break
            except Failure as failure:
                if not (default := self._defaults.named_in(failure, decoding)):
                    raise
                decoding = decoding.without([default])
        self._defaults.note_answered(decoding)
        if self._is_ollama and chat:
            self._ollama_context.require_whole_prompt(
                chat, reply, lambda messages: self._count_tokens(session, messages, decoding)
            )
        reply = cut_off_at(decoding.limit, reply)
        return replace(reply, refused=tuple(sorted(decoding.refused)))

    def _exchange(self, session: Session, prompt: Any, decoding: Decoding, draw: int = 0) -> Reply:
        try:
            response = self._connection.generate(session, prompt, decoding, draw)
            self._has_answered = True
            reply = read_reply(response, self._lm.parse_generations, self._gives_finish_reasons)
        except Exception as error:  # Each client raises its own kinds.
            if getattr(error, "response", None) is not None:
                self._has_answered = True
            failure = failure_of(error, self._has_answered)
            cause = self._connection.without_secrets(failure.cause, decoding)
            raise replace(failure, cause=cause) from None
        if reply.finish_reason:
            self._gives_finish_reasons = True
        if response.get("system_fingerprint") == ollama.FINGERPRINT:
            self._is_ollama = True
        return reply

    @cached_property
    def _ollama_context(self) -> ollama.OllamaContext:
        root, is_usual_address, _ = str(self._lm.base_url).partition("/v1/chat/completions")
        running = self._connection.get(f"{root}/api/ps") if is_usual_address else None
        return ollama.OllamaContext(running, self._lm.model)

    def _count_tokens(self, session: Session, chat: Messages, decoding: Decoding) -> Usage | None:
        return self._exchange(session, chat, replace(decoding, limit=1)).usage
