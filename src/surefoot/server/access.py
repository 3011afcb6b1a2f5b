"""Who may use the server, and what of a request is for Surefoot's eyes only."""

from __future__ import annotations

import hmac
import ipaddress
import re
import secrets
import time
from base64 import b64decode
from functools import lru_cache
from urllib.parse import unquote_plus

from aiohttp import web
from cachetools import TTLCache

from surefoot.config import Settings
from surefoot.errors import InputError
from surefoot.providers.base import Headers
from surefoot.server.refusals import RefusedError

# For agents whose SDK will not start without a key. It is never sent on, so `upstream_key` applies.
PLACEHOLDER_KEY = "surefoot-placeholder-key"

_KEY_HEADERS = ("x-surefoot-token", "authorization", "x-api-key", "api-key")
_PROXIED = re.compile("/v1/|/openai/")
# A shorter token could be part of any header by chance.
_DISTINCTIVE = 8

# How the names of the dashboard's routes begin. A cookie admits to these alone, and open ones need nothing.
PAGE = "page."
OPEN_PAGE = "page.open."
SESSION_SECONDS = 7 * 86_400
_MAX_SESSIONS = 1000
_SIGNED_OUT = "signed-out"


class Access:
    def __init__(self, settings: Settings, host: str) -> None:
        self._token = settings.token.get_secret_value().strip() if settings.token else ""
        self._sessions = TTLCache[str, None](_MAX_SESSIONS, SESSION_SECONDS, time.time)
        self.has_token = bool(self._token)
        # How an agent must send it: as its API key, unless that is needed for the provider's.
        holds_key = settings.upstream_key or not settings.upstream
        self.token_as = None if not self._token else "key" if holds_key else "header"
        if not self._token and not is_loopback(host):
            raise InputError(
                f"Listening on {host} would let other machines use your models and read your runs. "
                "Set a token with SUREFOOT_TOKEN or --token, or listen on 127.0.0.1."
            )

    def check(self, request: web.Request, *, invited: bool = False) -> None:
        """Raises RefusedError. An `invited` client has shown another secret, and needs no token."""
        headers = request.headers
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        # A page whose name was made to resolve to this machine shows in Host; any other in Origin.
        if not self._token and not is_loopback(_without_port(host)):
            raise RefusedError(
                403, "foreign_host", "With no token set, Surefoot answers only as localhost or 127.0.0.1."
            )
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            raise _other_page()
        # An image or a script sends no Origin. A link to one of our pages is harmless.
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
            headers.get("sec-fetch-dest") != "document"
            or request.method != "GET"
            or _PROXIED.search(request.path)
        ):
            raise _other_page()
        guarded = self._token and not invited and request.path != "/healthz"
        if guarded and is_page(request):
            guarded = not (_route_name(request).startswith(OPEN_PAGE) or self.is_signed_in(request))
        if (
            guarded
            and request.cookies.get(_cookie_name(request)) == _SIGNED_OUT
            and headers.get("authorization", "").lower().startswith("basic ")
        ):
            raise RefusedError(401, "signed_out", "This browser has signed out. Sign in on the dashboard.")
        if guarded and not any(self._is_token(headers.get(name, "")) for name in _KEY_HEADERS):
            raise RefusedError(
                401,
                "token",
                "Surefoot's token is missing or wrong. Send it in the x-surefoot-token header or, where "
                "Surefoot holds the provider's key, as the API key.",
            )

    def sign_in(self, request: web.Request, token: str, response: web.Response) -> bool:
        """Give the browser a random cookie, which says nothing of the token. False if that is wrong."""
        if not self._token:
            return True
        if not self._is_token(token.strip()):
            return False
        session = secrets.token_urlsafe(32)
        self._sessions[session] = None
        response.set_cookie(
            _cookie_name(request),
            session,
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="Lax",  # so that a shared link opens
            secure=request.headers.get("origin", "").startswith("https:") or None,
        )
        return True

    def sign_out(self, request: web.Request, response: web.Response) -> None:
        self._sessions.pop(request.cookies.get(_cookie_name(request), ""), None)
        # A browser keeps sending a password that it once asked for, until it is closed. This lasts as long.
        response.set_cookie(_cookie_name(request), _SIGNED_OUT, httponly=True, samesite="Lax")

    def is_signed_in(self, request: web.Request) -> bool:
        return request.cookies.get(_cookie_name(request), "") in self._sessions

    def headers_to_forward(self, request: web.Request) -> Headers:
        headers = [(name.lower(), value) for name, value in request.headers.items()]
        headers = [pair for pair in headers if not pair[0].startswith("x-surefoot-")]
        headers = [pair for pair in headers if not pair[1].endswith(PLACEHOLDER_KEY)]
        return [pair for pair in headers if not self._holds_token(pair[1])] if self._token else headers

    def query_to_forward(self, request: web.Request) -> str:
        query = request.rel_url.raw_query_string
        if not (query and self._token):
            return query
        parts = query.split("&")
        return "&".join(part for part in parts if not self._holds_token(unquote_plus(part.partition("=")[2])))

    def _holds_token(self, value: str) -> bool:
        return (len(self._token) >= _DISTINCTIVE and self._token in value) or self._is_token(value)

    def _is_token(self, value: str) -> bool:
        """Bare, as a bearer token, or as the password that a browser asks for."""
        scheme, _, rest = value.partition(" ")
        given = (rest.strip() if scheme.lower() == "bearer" else value).encode(errors="replace")
        if scheme.lower() == "basic":
            try:
                given = b64decode(rest).partition(b":")[2]
            except ValueError:
                return False
        return hmac.compare_digest(given, self._token.encode(errors="replace"))


def is_page(request: web.Request) -> bool:
    return _route_name(request).startswith(PAGE)


def _route_name(request: web.Request) -> str:
    return request.match_info.route.name or ""


def _cookie_name(request: web.Request) -> str:
    """Browsers share cookies between a host's ports, where two servers would sign each other out."""
    port = request.host.rpartition(":")[2]
    return f"surefoot_{port}" if port.isascii() and port.isdecimal() else "surefoot"


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


def _without_port(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]


def _other_page() -> RefusedError:
    return RefusedError(403, "foreign_origin", "Web pages from another origin may not use Surefoot.")
