"""A model behind a server, asked through the harness backend's own payload.

The backend's `generate_until` encodes every image of the run up front, sends one image a request,
changes some settings on the way, and scores a null or malformed response as an empty reply.
"""

import inspect
import json
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from requests import RequestException, Session

from lm_eval_claimtasks.core.claims import IMAGE
from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError, refuse
from lm_eval_claimtasks.core.options import is_meant_for_us
from lm_eval_claimtasks.core.reply import Reply
from lm_eval_claimtasks.files.retries import FEW_TRIES, Failure, Outlook
from lm_eval_claimtasks.harness.backends.api.chat_queue import Messages
from lm_eval_claimtasks.harness.backends.api.model_list import (
    ListedWeights,
    is_hosted,
    listed_weights,
    model_list_address,
)
from lm_eval_claimtasks.harness.backends.api.responses import cure, failure_of, read_reply
from lm_eval_claimtasks.harness.backends.api.sender import Sender
from lm_eval_claimtasks.harness.backends.base import Backend, Done
from lm_eval_claimtasks.harness.hooks.invocation import Invocation
from lm_eval_claimtasks.harness.requests.markup import Escaper
from lm_eval_claimtasks.harness.requests.request import Request
from lm_eval_claimtasks.harness.results.redaction import (
    cache_place,
    is_secret,
    redacted,
    without_secrets,
)

# OpenAI's reasoning models take no temperature but 1, and no stop sequence.
_REASONING_MODEL = re.compile(r"(ft:|openai/)?(o\d|gpt-5)\b(?!.*-chat)")
_NOT_SETTINGS = ("model", "messages", "prompt", "system", "text", "input_ids")
_CREDENTIAL = re.compile("auth|key|token|cookie|secret", re.IGNORECASE)
_STOCK_TIMEOUT = 300
_SLOWEST_TOKENS_A_SECOND = 10


class APIBackend(Backend):
    def __init__(self, lm: Any, invocation: Invocation) -> None:
        super().__init__(lm, invocation)
        self._kinds = {kind.__name__ for kind in type(lm).__mro__}
        self._takes_images = "LocalChatCompletion" in self._kinds
        self._is_chat = self._takes_images or "AnthropicChat" in self._kinds
        self._has_own_client = type(lm).model_call.__qualname__ != "TemplateAPI.model_call"
        self._has_answered = False

    def _own_seed(self) -> int:
        return int(self.lm._seed)

    @cached_property
    def _addresses(self) -> list[str]:
        if self.lm.base_url:
            return [self.lm.base_url]
        # litellm finds each provider's address in a variable of its own.
        variables = sorted(name for name in os.environ if name.endswith(("_API_BASE", "_BASE_URL")))
        return [os.environ[name] for name in variables]

    @cached_property
    def _place(self) -> str:
        return cache_place(" ".join(self._addresses) or "its provider")

    @property
    def served_weights(self) -> str | None:
        listed = self._listed()
        return listed.description if listed else None

    @property
    def is_identifiable(self) -> bool:
        if is_hosted(self._addresses, self.model_name):
            return True
        listed = self._listed()
        return listed is not None and listed.is_conclusive

    def _listed(self) -> ListedWeights | None:
        if not self.lm.base_url or is_hosted(self._addresses, self.model_name):
            return None
        try:
            with Session() as session:
                address = model_list_address(self.lm.base_url)
                listing = session.get(address, headers=self._headers, timeout=5).json()
        except RequestException:
            return None
        return listed_weights(listing, self.model_name)

    def _arguments(self) -> dict[str, Any]:
        # A header can choose the deployment behind an address.
        routing = {k: v for k, v in (self.lm._header or {}).items() if not _CREDENTIAL.search(k)}
        return {**self.given, "eos_string": self.lm._eos_string, "routing": routing}

    def template_args(self) -> dict[str, Any]:
        return {}

    def _most_images(self) -> None:
        return None

    @cached_property
    def escaper(self) -> Escaper:
        return Escaper([IMAGE]) if self._is_chat else super().escaper

    @property
    def has_chat_template(self) -> bool:
        return self._is_chat or super().has_chat_template

    def check_kind(self, task: str, images: int, chat: bool) -> None:
        lm = self.lm
        if images and not self._takes_images:
            raise ClaimTasksError(
                f"{task} has images, which this backend cannot send. Use --model "
                "local-chat-completions with --apply_chat_template and a base_url that ends in "
                "/v1/chat/completions."
            )
        if self._is_chat and not chat:
            raise ClaimTasksError(f"{task}: a chat API needs --apply_chat_template. Add it.")
        if self._is_chat and lm.tokenized_requests:
            raise ClaimTasksError(f"{task}: take tokenized_requests out of --model_args.")
        if not self._has_own_client and not (self._headers and lm.base_url):
            raise ClaimTasksError(f"{task}: give the server's base_url in --model_args.")
        known = {n for kind in type(lm).__mro__ for n in inspect.signature(kind).parameters}
        refuse(
            (
                n
                for n in self.given
                if not (n in {*known, "device"} or is_secret(n) or is_meant_for_us(n))
            ),
            "Arguments in --model_args that this backend would ignore",
            "Settings of a request, such as temperature or reasoning_effort, go in --gen_kwargs.",
        )
        super().check_kind(task, images, chat)

    def check_lengths(self, requests: Sequence[Request]) -> None:
        if not self._is_chat:
            super().check_lengths(requests)

    def _settle(self, decoding: Decoding) -> Decoding:
        is_forced = (
            "OpenAIChatCompletion" in self._kinds
            and _REASONING_MODEL.match(self.model_name)
            and decoding.other.get("reasoning_effort") != "none"
        )
        if not is_forced:
            sent = json.dumps(self.sent(decoding))
            refuse(
                (repr(stop) for stop in decoding.until if json.dumps(stop) not in sent),
                "Sequences in `until` that this backend would not send",
                "Give at most four, none of them blank, and no `stop` beside them.",
            )
            return decoding
        wanted = decoding.is_sampled or "temperature" in decoding.chosen
        if decoding.until or (wanted and decoding.temperature not in (1, None)):
            raise ClaimTasksError(
                f"{self.model_name} takes no `until`, and no temperature but 1. Take them out."
            )
        return replace(decoding, temperature=None if decoding.temperature is None else 1.0)

    def sent(self, decoding: Decoding) -> dict[str, Any]:
        payload = self._payload(self._no_prompt, decoding)
        return redacted({name: v for name, v in payload.items() if name not in _NOT_SETTINGS})

    def sent_as_in_format_1(self, decoding: Decoding) -> bool:
        greedy = {"until": [], "temperature": 0.0}
        stock = self.lm._create_payload(self._no_prompt, generate=True, gen_kwargs=greedy)
        same = stock.get("temperature", 0) == decoding.temperature
        return same and not decoding.given.get("temperature") and self.seed == self.lm._seed

    @property
    def _no_prompt(self) -> Any:
        return [{"role": "user", "content": ""}] if self._is_chat else ""

    def _settings(self, decoding: Decoding, draw: int) -> dict[str, Any]:
        """What the backend makes its payload from."""
        settings = decoding.gen_kwargs()
        if decoding.given.get("max_completion_tokens"):
            settings |= {"max_gen_toks": None, "max_completion_tokens": decoding.limit}
        if "AnthropicChat" not in self._kinds:  # That API has no seed.
            seed = decoding.seed_for(draw) if draw else decoding.seed
            settings["seed"] = None if decoding.leaves_out("seed") else seed
        return settings

    def _payload(self, prompt: Any, decoding: Decoding, draw: int = 0) -> dict[str, Any]:
        lm, settings = self.lm, self._settings(decoding, draw)
        eos = lm._eos_string if self._is_chat else lm.eos_string
        payload = lm._create_payload(prompt, generate=True, gen_kwargs=settings, eos=eos)
        if "OpenAIChatCompletion" in self._kinds:
            # It takes any model with a 5 in its name for a reasoning model.
            stop = decoding.other.get("stop", [*decoding.until, *filter(None, [eos])])
            payload |= {"temperature": decoding.temperature, "stop": stop}
        if decoding.leaves_out("stop"):
            payload.pop("stop", None)
        # `transformers serve` fails on an empty list of stops, and Anthropic on a null in one.
        return {name: value for name, value in payload.items() if value not in (None, [], [None])}

    @cached_property
    def _headers(self) -> dict[str, str]:
        lm = self.lm
        if not (key := self.given.get("api_key")) or lm._header:
            try:
                return dict(lm.header)
            except ValueError as error:  # The backend's own words on where it looks for a key.
                raise ClaimTasksError(str(error)) from None
        if "AnthropicChat" in self._kinds:
            return {"x-api-key": str(key), "anthropic-version": lm.anthropic_version}
        return {"Authorization": f"Bearer {key}"}

    def _ask(self, requests: list[Request], done: Done) -> None:
        lm = self.lm
        is_limited = "max_retries" in self.given or lm.max_retries != FEW_TRIES
        Sender(
            self._post,
            self._place,
            max(1, lm._concurrent) * lm._batch_size,
            max(1, lm.max_retries) if is_limited else None,
            self.tolerates_failures,
        ).send(requests, done)

    def _post(self, session: Session, request: Request, chat: Messages | None) -> Reply:
        try:
            response = self._call(session, request, chat)
            self._has_answered = True
            return read_reply(response, self.lm.parse_generations)
        except Exception as error:  # Each backend's client raises its own kinds.
            self._has_answered |= getattr(error, "response", None) is not None
            failure = failure_of(error, self._has_answered)
        headers = {} if self._has_own_client else self._headers
        secrets = {**self.given, "header": headers, "base_url": self.lm.base_url}
        failure = replace(failure, cause=without_secrets(failure.cause, secrets))
        self.last_failure = f"{failure}\n{cure(failure)}"
        raise failure

    def _call(self, session: Session, request: Request, chat: Messages | None) -> Any:
        lm, decoding = self.lm, request.decoding
        if self._has_own_client:
            settings = self._settings(decoding, request.draw)
            if "LiteLLMChatCompletion" in self._kinds:  # It drops these, and sends an empty `stop`.
                own = {"api_base": lm.base_url, "api_key": self.given.get("api_key")}
                stop = self.sent(decoding).get("stop")
                settings = own | {"timeout": self._timeout(decoding), "stop": stop} | settings
            return lm.model_call([chat or request.prompt], gen_kwargs=settings)
        prompt = chat or request.prompt
        if lm.tokenized_requests:
            prompt = lm.tok_encode([prompt], add_special_tokens=lm.add_bos_token)
        # One TLS handshake a worker. Plain connections cost nothing to open, and simple servers
        # stall for 40 ms a reply on one that is kept.
        if lm.base_url.startswith("http:"):
            session.close()
        response = session.post(
            lm.base_url,
            json=self._payload(prompt, decoding, request.draw),
            headers=self._headers,
            verify=lm.verify_certificate and (lm.ca_cert_path or True),
            timeout=self._timeout(decoding),
        )
        response.raise_for_status()
        try:
            return response.json()
        except ValueError:
            said = " ".join(response.text.split())
            raise Failure(f"the response is not JSON: {said:.200}", Outlook.DOUBTFUL) from None

    def _timeout(self, decoding: Decoding) -> float:
        """Unless the user chose one, long enough for the longest reply that is paid for."""
        if "timeout" in self.given or self.lm.timeout != _STOCK_TIMEOUT:
            return float(self.lm.timeout)
        return max(_STOCK_TIMEOUT, (decoding.limit or 2**15) / _SLOWEST_TOKENS_A_SECOND)
