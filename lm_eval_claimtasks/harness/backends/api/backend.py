"""A model behind a server. The harness's model builds each payload, and the pack sends it.

The model's own `generate_until` is not used: it encodes every image of the run up front, sends only
one image a request, changes some settings, and scores a malformed response as an empty reply.
"""

import inspect
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.core.decoding import DEFAULT_SEED, Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.disk import parse_json
from lm_eval_claimtasks.files.http_session import Session
from lm_eval_claimtasks.files.retries import Failure
from lm_eval_claimtasks.harness.adapter.api_models import STOCK_TRIES, APIModel
from lm_eval_claimtasks.harness.backends.api import model_list
from lm_eval_claimtasks.harness.backends.api.chat_messages import Messages
from lm_eval_claimtasks.harness.backends.api.client import Client
from lm_eval_claimtasks.harness.backends.api.connection import Connection
from lm_eval_claimtasks.harness.backends.api.endpoint import require_right_endpoint
from lm_eval_claimtasks.harness.backends.api.failures import advice_for
from lm_eval_claimtasks.harness.backends.api.payloads import settings_sent
from lm_eval_claimtasks.harness.backends.api.sender import Sender
from lm_eval_claimtasks.harness.backends.base import Backend, Done
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.markup import Escaper
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.redaction import (
    cache_place,
    is_secret,
    redacted,
    shown_address,
)

_CREDENTIAL = re.compile("auth|key|token|cookie|secret", re.IGNORECASE)


class APIBackend(Backend):
    def __init__(self, lm: Any, invocation: Invocation) -> None:
        self._api = APIModel(lm)
        super().__init__(lm, invocation)
        self._connection = Connection(self._api, self.given)
        is_seed_chosen = "seed" in self.given or self.seed != DEFAULT_SEED
        self._client = Client(self._api, self._connection, is_seed_chosen)
        # The harness's Azure model discards its arguments, so those that were given come first.
        concurrent = int(self.given.get("num_concurrent", self._api.concurrent))
        self.requests_at_once = max(1, concurrent) * self._api.batch_size

    def _own_seed(self) -> int:
        return self._api.seed

    @property
    def _address(self) -> str:
        return " ".join(self._connection.addresses) or "its provider"

    @cached_property
    def _place(self) -> str:
        return cache_place(self._address)

    @property
    def served_weights(self) -> str | None:
        """Read anew each time, since a server can be restarted during a run."""
        listed = self._listed_weights()
        return shown_address(listed.description) if listed else None

    @property
    def is_identifiable(self) -> bool:
        if self._is_hosted:
            return True
        listed = self._listed_weights()
        return listed is not None and listed.is_conclusive

    @property
    def _is_hosted(self) -> bool:
        return model_list.is_hosted(self._connection.addresses, self.model_name)

    def _listed_weights(self) -> model_list.ListedWeights | None:
        if self._is_hosted or not self.lm.base_url:
            return None
        listing = self._connection.get(model_list.model_list_address(self.lm.base_url))
        return model_list.listed_weights(listing, self.model_name)

    def _arguments(self) -> dict[str, Any]:
        # A header can choose the deployment behind an address.
        headers = self._api.given_headers
        routing = {name: value for name, value in headers.items() if not _CREDENTIAL.search(name)}
        return {**self.given, "eos_string": self._api.given_eos, "routing": routing}

    def template_args(self) -> dict[str, Any]:
        return {}

    def _most_images(self) -> None:
        return None

    @cached_property
    def escaper(self) -> Escaper:
        return Escaper([IMAGE]) if self._api.is_chat else super().escaper

    @property
    def has_chat_template(self) -> bool:
        return self._api.is_chat or super().has_chat_template

    def check_kind(self, task: str, images: int, chat: bool) -> None:
        api, lm = self._api, self.lm
        require_right_endpoint(lm, {"base_url": lm.base_url})
        if images and not api.is_openai_style_chat:
            raise ClaimTasksError(
                f"{task} has images, which this backend cannot send. Use --model "
                "local-chat-completions with --apply_chat_template and a base_url that ends in "
                "/v1/chat/completions."
            )
        if api.is_chat and not chat:
            raise ClaimTasksError(f"{task}: a chat API needs --apply_chat_template. Add it.")
        if api.is_chat and lm.tokenized_requests:
            raise ClaimTasksError(f"{task}: take tokenized_requests out of --model_args.")
        if not api.has_own_client and not (self._connection.headers and lm.base_url):
            raise ClaimTasksError(f"{task}: give the server's base_url in --model_args.")
        self._refuse_ignored_arguments()
        super().check_kind(task, images, chat)

    def _refuse_ignored_arguments(self) -> None:
        known = {"device"}
        for kind in type(self.lm).__mro__:
            known.update(inspect.signature(kind).parameters)
        unknown = [name for name in self.given if name not in known]
        refuse(
            (name for name in unknown if not (is_secret(name) or is_meant_for_us(name))),
            "Arguments in --model_args that this backend would ignore",
            "Settings of a request, such as temperature or reasoning_effort, go in --gen_kwargs.",
        )

    def check_lengths(self, requests: Sequence[Request]) -> None:
        if not self._api.is_chat:
            super().check_lengths(requests)

    def _settle(self, decoding: Decoding) -> Decoding:
        sent = json.dumps(self.sent(decoding))
        refuse(
            (repr(stop) for stop in decoding.until if json.dumps(stop) not in sent),
            "Sequences in `until` that this backend would not send",
            "Give at most four, none of them blank, and no `stop` beside them.",
        )
        if self._api.is_anthropic and (decoding.logprobs or decoding.given.get("stream")):
            raise ClaimTasksError("This backend has neither logprobs nor stream. Take them out.")
        # `simple_evaluate` does not parse the JSON in a string of gen_kwargs, as `lm_eval` does.
        if isinstance(options := decoding.other.get("prompt_cache_options"), str):
            parsed = {"prompt_cache_options": parse_json(options, "prompt_cache_options")}
            return replace(decoding, other={**decoding.other, **parsed})
        return decoding

    def sent(self, decoding: Decoding) -> dict[str, Any]:
        settings = settings_sent(self._api, decoding)
        if "detail" in decoding.other:
            settings["detail"] = decoding.other["detail"]
        return redacted(settings)

    def _converse(self, requests: list[Request], done: Done) -> None:
        tries = int(self.given.get("max_retries", self.lm.max_retries))
        are_tries_chosen = "max_retries" in self.given or tries != STOCK_TRIES
        sender = Sender(
            requests,
            self._post,
            shown_address(self._address),
            concurrent=self.requests_at_once,
            tries=max(1, tries) if are_tries_chosen else None,
            tolerates_failures=self.tolerates_failures,
        )
        with self._api.refusing_unsupported_settings():
            sender.send(done)

    def _post(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        try:
            return self._client.ask(session, request, chat)
        except Failure as failure:
            self.last_failure = f"{failure}\n{advice_for(failure)}"
            raise
