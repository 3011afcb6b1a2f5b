"""Relays a client's call to the upstream base URL, and the reply's bytes back."""

from __future__ import annotations

import urllib.request
from base64 import b64encode
from collections.abc import AsyncGenerator, Mapping
from functools import lru_cache

import aiohttp
from yarl import URL

from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, secrets_among
from surefoot.protocols import Protocol, of_client
from surefoot.protocols.compression import ENCODINGS
from surefoot.providers.addresses import plain_address, upstream_base
from surefoot.providers.base import Answer, Forwarder, Headers, Outgoing, Provider
from surefoot.providers.headers import recorded_headers
from surefoot.providers.prices import add_list_price
from surefoot.providers.upstream import UpstreamProvider, holds_key, is_blank_key, key_headers
from surefoot.records import Json, Route

CONNECT_SECONDS = 10.0
# Below the five seconds after which common servers drop an idle connection, so that none is
# reused just as it closes.
_IDLE_SECONDS = 4.0
_WHOLE_BYTES = 2**20
_HEADER_BYTES = 2**16

_HOP_BY_HOP = ("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length")
# The rest describe the client's connection to Surefoot, or a body that has been decoded since.
_NOT_SENT = frozenset(
    (*_HOP_BY_HOP, "host", "expect", "cookie", "origin", "referer", "proxy-authorization", "proxy-connection")
) | {"content-encoding", "accept-encoding", "content-md5", "content-digest"}
# The rest would let the upstream speak for Surefoot's own origin.
_NOT_RETURNED = frozenset(
    (*_HOP_BY_HOP, "set-cookie", "alt-svc", "strict-transport-security", "proxy-authenticate")
) | {"access-control-allow-origin", "access-control-allow-credentials", "x-surefoot-run", "x-surefoot-arm"}
# With an idempotency key, a provider would answer every sample with the first reply.
_NOT_PROBED = ("accept", "content-", "cache-control", "x-stainless-", "trace", "idempotency", "x-idempotency")


class Relay(Forwarder):
    _session: aiohttp.ClientSession

    def __init__(self, settings: Settings, connections: int = 0) -> None:
        """Calls past that many `connections` wait for one, as a vote's draws may. 0 is no limit."""
        self._connections = connections
        self._settings = settings
        address = URL(settings.upstream or "")
        self._base = str(address.with_user(None)).rstrip("/")
        self._proxy = _proxy_for(address)
        self._key = settings.upstream_key and settings.upstream_key.get_secret_value()
        self.secrets = tuple(secrets_among({"api_key": self._key, "url": settings.upstream}))
        login = f"{address.user}:{address.password or ''}"
        self._login = address.user and "Basic " + b64encode(login.encode()).decode()

    async def open(self) -> None:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=self._connections, keepalive_timeout=_IDLE_SECONDS),
            timeout=aiohttp.ClientTimeout(
                sock_connect=CONNECT_SECONDS, sock_read=self._settings.server.timeout
            ),
            cookie_jar=aiohttp.DummyCookieJar(),  # one caller's cookies must not follow another's calls
            auto_decompress=False,
            proxy=self._proxy,
            max_line_size=_HEADER_BYTES,
            max_field_size=_HEADER_BYTES,
        )

    async def close(self) -> None:
        await self._session.close()

    async def send(self, protocol: Protocol, call: Outgoing, body: Json) -> Answer:
        answer = await self._relay(call)
        answer.amend = lambda response: add_list_price(response, body.get("model") or "")
        return answer

    async def send_side_call(self, name: str, call: Outgoing, ids: Mapping[str, str], body: Json) -> Answer:
        return await self._relay(call)

    def route(self, call: Outgoing, model: str) -> Route:
        route = call.route()
        route.destination, route.via = plain_address(self._base_for(call)), "upstream"
        return route

    def provider(self, call: Outgoing, route: Route) -> Provider:
        kept = {name: value for name, value in self._passed_on(call) if _is_probed(name)}
        moved = "" if (base := self._base_for(call)) == self._base else base
        return UpstreamProvider(self._settings, kept | route.headers, route, call.query, moved)

    def _base_for(self, call: Outgoing) -> str:
        return upstream_base(self._base, call.azure_path)

    async def _relay(self, call: Outgoing) -> Answer:
        try:
            reply = await self._session.request(
                call.method,
                _url(self._base_for(call), call.path, call.query),
                headers=self._headers(call),
                data=call.content or None,
                allow_redirects=False,
            )
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._failure(error) from None
        given = reply.headers
        answer = Answer(
            reply.status,
            [(name, value) for name, value in given.items() if name.lower() not in _NOT_RETURNED],
            is_events="event-stream" in given.get("content-type", "").lower(),
            encoding=given.get("content-encoding", ""),
            close=reply.close,
        )
        if reply.content.is_eof() and reply.content.total_bytes <= _WHOLE_BYTES:
            answer.content = reply.content.read_nowait()
        else:
            answer.chunks = self._chunks(reply)
        return answer

    async def _chunks(self, reply: aiohttp.ClientResponse) -> AsyncGenerator[bytes]:
        try:
            while chunk := await reply.content.readany():
                yield chunk
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._failure(error) from None

    def _passed_on(self, call: Outgoing) -> Headers:
        headers = [pair for pair in call.headers if pair[0] not in _NOT_SENT]
        return [pair for pair in headers if not is_blank_key(*pair)] if self._key else headers

    def _headers(self, call: Outgoing) -> Headers:
        headers = self._passed_on(call)
        given = dict(headers)
        headers.append(("accept-encoding", _readable(dict(call.headers).get("accept-encoding", ""))))
        if call.content and "content-type" not in given:
            headers.append(("content-type", "application/json"))
        if self._key and not holds_key(given):
            protocol, joined = of_client(f"/v1{call.path}", given), given | recorded_headers(headers)
            keyed = key_headers(protocol, self._key, joined, self._base_for(call), call.query)
            headers = [*(pair for pair in headers if pair[0] not in keyed), *keyed.items()]
        elif self._login and "authorization" not in given:
            headers.append(("authorization", self._login))
        return headers

    def _failure(self, error: Exception) -> ModelError:
        status = 504 if isinstance(error, TimeoutError) else 502
        return ModelError(f"The upstream {self._base} failed: {describe_error(error)}", status=status)


@lru_cache(maxsize=64)
def _url(base: str, path: str, query: str) -> URL:
    return URL(f"{base}{path}?{query}" if query else base + path, encoded=True)


@lru_cache(maxsize=256)
def _is_probed(name: str) -> bool:
    return name not in _NOT_SENT and not name.startswith(_NOT_PROBED) and not name.endswith("request-id")


@lru_cache(maxsize=64)
def _readable(accepted: str) -> str:
    """Of the encodings that the client accepts, those in which the reply can also be recorded."""
    offers = (offer.strip() for offer in accepted.split(","))
    return ", ".join(each for each in offers if each.partition(";")[0].lower() in ENCODINGS) or "identity"


def _proxy_for(address: URL) -> str | None:
    """The environment's HTTPS_PROXY and its kin, read once where aiohttp would on every call."""
    if urllib.request.proxy_bypass(address.host or ""):
        return None
    return urllib.request.getproxies().get(address.scheme)
