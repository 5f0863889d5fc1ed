"""One exchange with the server: over HTTP, through litellm, or through a model's own client."""

import os
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from requests import RequestException

from lm_eval_claimtasks.core.decoding import Decoding
from lm_eval_claimtasks.core.errors import ClaimTasksError
from lm_eval_claimtasks.files.http_session import Session
from lm_eval_claimtasks.files.retries import Failure, FailureKind
from lm_eval_claimtasks.harness.adapter.api_models import STOCK_TIMEOUT, APIModel
from lm_eval_claimtasks.harness.backends.api import streams
from lm_eval_claimtasks.harness.backends.api.payloads import generation_settings, payload_for
from lm_eval_claimtasks.harness.results.redaction import without_secrets

_SLOWEST_TOKENS_A_SECOND = 10
_LONGEST_UNLIMITED_REPLY = 2**15
_SECONDS_FOR_A_GET = 5
_NOT_IN_A_HEADER = re.compile(r"[\r\n]|[^\x00-\xff]")


class Connection:
    def __init__(self, api: APIModel, model_args: Mapping[str, Any]) -> None:
        self._api, self._lm, self._model_args = api, api.lm, model_args

    @cached_property
    def addresses(self) -> list[str]:
        """Empty if the client finds the provider by the model's name."""
        if self._lm.base_url:
            return [self._lm.base_url]
        # litellm finds each provider's address in a variable of its own.
        variables = sorted(name for name in os.environ if name.endswith(("_API_BASE", "_BASE_URL")))
        return [os.environ[name] for name in variables]

    @cached_property
    def headers(self) -> dict[str, str]:
        headers = self._headers_as_given()
        if any(_NOT_IN_A_HEADER.search(str(value)) for value in headers.values()):
            raise ClaimTasksError(
                "The API key or a header holds a line break, or another character that cannot be "
                "sent. Check where it is set: a file with Windows line ends is a common cause."
            )
        return headers

    def _headers_as_given(self) -> dict[str, str]:
        key = self._model_args.get("api_key")
        if not key or self._api.given_headers:
            try:
                return dict(self._lm.header)
            except ValueError as error:  # Its message says where the harness looks for a key.
                raise ClaimTasksError(str(error)) from None
        if self._api.is_anthropic:
            return {"x-api-key": str(key), "anthropic-version": self._lm.anthropic_version}
        return {"Authorization": f"Bearer {key}"}

    def without_secrets(self, text: str, decoding: Decoding) -> str:
        if self._api.has_own_client:  # It reads its key from the environment.
            keys = {name: key for name, key in os.environ.items() if name.endswith("_API_KEY")}
        else:
            keys = self.headers
        secrets = {**self._model_args, "header": keys, "base_url": " ".join(self.addresses)}
        return without_secrets(without_secrets(text, secrets), decoding.other)

    def get(self, address: str) -> Any:
        """A page of JSON on this server, or None. Many servers have only the one endpoint."""
        try:
            with Session() as session:
                response = session.get(
                    address,
                    headers=self.headers,
                    verify=self._verify,
                    timeout=_SECONDS_FOR_A_GET,
                    allow_redirects=False,
                )
            return response.json() if response.ok else None
        except RequestException:
            return None

    def generate(self, session: Session, prompt: Any, decoding: Decoding, draw: int) -> Any:
        """The response as JSON. `prompt` is a text or a list of messages."""
        api, lm = self._api, self._lm
        if api.is_litellm:
            return self._through_litellm(payload_for(api, prompt, decoding, draw), decoding)
        if api.has_own_client:
            return lm.model_call([prompt], gen_kwargs=generation_settings(api, decoding, draw))
        if lm.tokenized_requests:
            prompt = lm.tok_encode([prompt], add_special_tokens=lm.add_bos_token)
        return self._post(session, payload_for(api, prompt, decoding, draw), decoding)

    def _through_litellm(self, payload: dict[str, Any], decoding: Decoding) -> Any:
        arguments = {
            "api_base": self._lm.base_url,
            "api_key": self._model_args.get("api_key"),
            "timeout": self._timeout(decoding),
        }
        response = self._api.litellm_completion(**arguments | payload)
        if payload.get("stream"):
            return streams.joined(chunk.model_dump() for chunk in response)
        return response.model_dump()

    def _post(self, session: Session, payload: dict[str, Any], decoding: Decoding) -> Any:
        # A worker keeps its connection only to save TLS handshakes. Plain connections cost nothing
        # to open, and simple servers stall for 40 ms a reply on one that is kept.
        if self._lm.base_url.startswith("http:"):
            session.close()
        response = session.post(
            self._lm.base_url,
            json=payload,
            headers=self.headers,
            verify=self._verify,
            timeout=self._timeout(decoding),
        )
        response.raise_for_status()
        try:
            if streams.is_event_stream(response.content):
                return streams.joined(streams.events_in(response.content))
            return response.json()
        except ValueError:
            said = " ".join(response.text.split())
            raise Failure(f"the response is not JSON: {said}", FailureKind.UNCERTAIN) from None

    @property
    def _verify(self) -> bool | str:
        if not self._lm.verify_certificate:
            return False
        return self._lm.ca_cert_path or True

    def _timeout(self, decoding: Decoding) -> float:
        """Unless the user chose one, long enough for a slow server to reach the token limit."""
        if "timeout" in self._model_args or self._lm.timeout != STOCK_TIMEOUT:
            return float(self._model_args.get("timeout", self._lm.timeout))
        longest = decoding.limit or _LONGEST_UNLIMITED_REPLY
        return max(STOCK_TIMEOUT, longest / _SLOWEST_TOKENS_A_SECOND)
