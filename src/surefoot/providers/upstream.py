"""Surefoot's own calls to a base URL."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from surefoot import jsonio
from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, scrub, secrets_among
from surefoot.protocols import PROTOCOLS, Protocol
from surefoot.providers.addresses import key_for, plain_address
from surefoot.providers.base import Provider
from surefoot.providers.headers import UNCACHED, says_cached
from surefoot.providers.prices import add_list_price, is_priority
from surefoot.providers.rate_limits import retry_after
from surefoot.records import Injection, Request, Response, Route

if TYPE_CHECKING:
    import httpx

# A fixed list. Many other headers hold secrets, such as a CSRF token or a gateway's own key, and must be
# kept out of the store, but none of those opens the provider.
_KEY_HEADERS = frozenset({"authorization", "x-api-key", "api-key", "x-goog-api-key"})


class UpstreamProvider(Provider):
    def __init__(
        self,
        settings: Settings,
        headers: Mapping[str, str],
        route: Route,
        query: str = "",
        address: str = "",
        *,
        spare_key: bool = True,
    ) -> None:
        """`headers` and `query` may hold a caller's key, which stays in this object.

        `address` is where a recorded step went, which need not be `upstream`. For `spare_key`, see `key_for`.
        """
        version = None if route.imported else route.options.get("api_version")
        self._query = query or (urlencode({"api-version": version}) if version else "")
        self._settings = settings
        self._headers = {name.lower(): value for name, value in (*route.headers.items(), *headers.items())}
        self._route = route
        self._address = address
        self._spare_key = spare_key

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        import httpx

        protocol = PROTOCOLS[request.protocol]
        if self._route.litellm:
            request = _as_litellm_sends_it(request, self._route)
        headers = self._headers_for(protocol)
        url = self._base + protocol.path
        secrets = list(secrets_among({"headers": headers, "url": f"{url}?{self._query}"}))
        try:
            reply = http_client().post(
                f"{url}?{self._query}" if self._query else url,
                content=jsonio.dumps(protocol.body(request, injections)),
                headers=headers,
                auth=login_unless_authorized(headers),
                timeout=self._settings.probe.timeout,
            )
        except httpx.HTTPError as error:
            raise ModelError(f"No answer from {scrub(url)}: {describe_error(error, secrets)}") from None
        response = protocol.read_response(reply.content, reply.status_code)
        if response.status == "error":
            raise ModelError(
                scrub(f"{url} answered: {response.error}", secrets),
                status=reply.status_code,
                retry_after=retry_after(reply.headers.items()),
            )
        response.replayed = says_cached(reply.headers.items())
        return add_list_price(response, request.model, priority=is_priority(request))

    @property
    def _base(self) -> str:
        """`upstream` may hold a login, which a recorded address does not."""
        upstream = self._settings.upstream or ""
        return upstream if self._address in ("", plain_address(upstream)) else self._address

    @property
    def _key(self) -> str | None:
        if self._address:
            return key_for(self._settings, self._address, spare=self._spare_key)
        return self._settings.upstream_key.get_secret_value() if self._settings.upstream_key else None

    def _headers_for(self, protocol: Protocol) -> dict[str, str]:
        headers = {"content-type": "application/json"} | protocol.headers | self._headers | UNCACHED
        if not holds_key(self._headers) and (key := self._key):
            headers |= key_headers(protocol, key, headers, self._base, self._query)
        return headers


def _as_litellm_sends_it(request: Request, route: Route) -> Request:
    """Without the provider's prefix on the model, and with `extra_body` merged in."""
    model = route.options.get("model", request.model)
    if "custom_llm_provider" not in route.options:
        model = model.partition("/")[2] or model
    params = dict(request.params)
    params |= params.pop("extra_body", None) or {}
    return replace(request, model=model, params=params)


def key_headers(
    protocol: Protocol, key: str, given: Mapping[str, str], base: str, query: str
) -> dict[str, str]:
    """Outside its /v1, Azure takes a bearer token for Entra's, and a key only under a name of its own."""
    at_azure = "api-version=" in query and not base.endswith("/v1")
    return {"api-key": key} if at_azure else protocol.key_headers(key, given)


def holds_key(names: Iterable[str]) -> bool:
    """Whether a caller's headers, named in lower case, take the place of `upstream_key`."""
    return not _KEY_HEADERS.isdisjoint(names)


def is_blank_key(name: str, value: str) -> bool:
    """A client whose key is unset may still send the header."""
    return name in _KEY_HEADERS and value.strip().lower() in ("", "bearer")


def login_unless_authorized(headers: Mapping[str, str]) -> Any:
    """httpx's `auth`. Left alone, it would replace a key with the login in the URL, as the relay does not."""
    import httpx

    return httpx.Auth() if "authorization" in headers else None


def http_client() -> httpx.Client:
    return _client(os.getpid())


@functools.cache
def _client(process: int) -> httpx.Client:
    """One pool of connections a process, since a forked child must not share its parent's."""
    import httpx

    return httpx.Client()
