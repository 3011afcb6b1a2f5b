"""What the proxy needs from either way upstream: the relay, or LiteLLM."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, field, replace

from surefoot import jsonio
from surefoot.protocols import Protocol
from surefoot.providers.base import Provider
from surefoot.providers.litellm_objects import ROUTE_HEADERS
from surefoot.records import Json, Response, Route

Headers = list[tuple[str, str]]


@dataclass(slots=True)
class Outgoing:
    """A client's call, without anything that was meant for Surefoot."""

    method: str
    path: str  # below the base URL, percent-encoded
    query: str
    headers: Headers  # names in lower case
    content: bytes

    def again(self, content: bytes) -> Outgoing:
        """A further sample. With an idempotency key, a provider would answer with the first reply."""
        headers = [
            pair for pair in self.headers if "idempotency" not in pair[0] and pair[0] != "cache-control"
        ]
        return replace(self, headers=[*headers, ("cache-control", "no-cache, no-store")], content=content)

    def route(self) -> Route:
        """What is kept of the headers: only those that change a reply."""
        kept: dict[str, str] = {}
        for name, value in self.headers:
            if name in ROUTE_HEADERS:
                kept[name] = f"{kept[name]},{value}" if name in kept else value
        return Route(headers=kept)


@dataclass(slots=True)
class Answer:
    """A provider's reply, whole in `content` or still arriving in `chunks`, which raises ModelError."""

    status: int
    headers: Headers
    content: bytes = b""
    chunks: AsyncGenerator[bytes] | None = None
    is_events: bool = False
    encoding: str = ""
    close: Callable[[], object] = field(default=lambda: None)  # gives up what has not been read
    amend: Callable[[Response], object] = field(default=lambda _: None)  # adds what the bytes do not say

    @classmethod
    def of_json(cls, value: object, status: int = 200) -> Answer:
        return cls(status, [("content-type", "application/json")], jsonio.dumps(value))


class Forwarder(ABC):
    """Its methods raise ModelError, with a status, where the provider gave no answer of its own."""

    secrets: tuple[str, ...] = ()  # the server's own keys, which a provider's error may quote

    async def open(self) -> None:  # noqa: B027
        pass

    async def close(self) -> None:  # noqa: B027
        pass

    def check(self, protocol: Protocol, body: Json) -> None:  # noqa: B027
        """Refuse, before it becomes a step, a call that will not be sent. May also raise InputError."""

    @abstractmethod
    async def send(self, protocol: Protocol, call: Outgoing, body: Json) -> Answer:
        """Call the model. `body` is `call.content`, parsed."""

    @abstractmethod
    async def send_aside(self, name: str, call: Outgoing, ids: Mapping[str, str], body: Json) -> Answer:
        """Serve the side route of that name. `ids` are the variable parts of its path."""

    @abstractmethod
    def provider(self, call: Outgoing, route: Route) -> Provider:
        """How to make the call again, for a probe."""
