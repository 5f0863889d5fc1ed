"""A `requests` session in which `.netrc` never replaces the caller's own credentials."""

from urllib.parse import urlsplit

import requests


class Session(requests.Session):
    """`.netrc` still applies to a request that has no Authorization header."""

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        prepared = super().prepare_request(request)
        given = requests.structures.CaseInsensitiveDict(request.headers).get("Authorization")
        if given and not urlsplit(request.url).username:
            prepared.headers["Authorization"] = given
        return prepared

    def rebuild_auth(
        self, prepared_request: requests.PreparedRequest, response: requests.Response
    ) -> None:
        """Called on a redirect, where `requests` reads `.netrc` again."""
        is_other_host = self.should_strip_auth(response.request.url, prepared_request.url)
        if is_other_host or "Authorization" not in prepared_request.headers:
            super().rebuild_auth(prepared_request, response)
