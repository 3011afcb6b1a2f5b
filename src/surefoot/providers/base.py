"""The two ways to call a model: a `Provider` for Surefoot's own calls, a `Forwarder` for the proxy's."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from surefoot import jsonio
from surefoot.protocols import Protocol
from surefoot.records import Injection, Json, Request, Response, Route

Headers = list[tuple[str, str]]

# Those that change a reply, and so are recorded with a step.
ROUTE_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")


class Provider(ABC):
    """Makes Surefoot's own calls: blocking, never streamed, never retried, and past any cache."""

    @abstractmethod
    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        """Raises ModelError, with the HTTP status where there is one."""


@dataclass(slots=True)
class Outgoing:
    """A client's call, without anything that was meant for Surefoot."""

    method: str
    path: str  # below the base URL, percent-encoded
    query: str
    headers: Headers  # names in lower case
    content: bytes

    def again(self, content: bytes) -> Self:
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
    def of_json(cls, value: object, status: int = 200) -> Self:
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
    async def send_side_call(self, name: str, call: Outgoing, ids: Mapping[str, str], body: Json) -> Answer:
        """Serve the side route of that name. `ids` are the variable parts of its path."""

    @abstractmethod
    def provider(self, call: Outgoing, route: Route) -> Provider:
        """How to make the call again, for a probe."""
