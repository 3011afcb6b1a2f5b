"""The two ways to call a model: a `Provider` for Surefoot's own calls, a `Forwarder` for the proxy's."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self
from urllib.parse import parse_qsl

from surefoot import jsonio
from surefoot.protocols import Protocol
from surefoot.providers.headers import UNCACHED, recorded_headers
from surefoot.records import Injection, Json, Request, Response, Route, Step

Headers = list[tuple[str, str]]


class Provider(ABC):
    """Makes Surefoot's own calls: blocking, never streamed, never retried, and past any cache."""

    @abstractmethod
    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        """Raises ModelError, with the HTTP status where there is one."""

    def serves(self, step: Step) -> bool:
        """Whether that step may be sent through it."""
        return True


@dataclass(slots=True)
class Outgoing:
    """A client's call, without anything that was meant for Surefoot."""

    method: str
    path: str  # below the base URL, percent-encoded
    query: str
    headers: Headers  # names in lower case
    content: bytes
    azure_path: str | None = None  # of an Azure client, what its base URL has after /openai

    def again(self, content: bytes) -> Self:
        """A further sample. With an idempotency key, a provider would answer with the first reply."""
        headers = [pair for pair in self.headers if "idempotency" not in pair[0] and pair[0] not in UNCACHED]
        return replace(self, headers=[*headers, *UNCACHED.items()], content=content)

    def route(self) -> Route:
        """What is kept of the headers and the query: nothing that could be a credential."""
        asked = dict(parse_qsl(self.query)) if self.query else {}
        options = {"api_version": asked["api-version"]} if "api-version" in asked else {}
        return Route(options=options, headers=recorded_headers(self.headers))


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
    def route(self, call: Outgoing, model: str) -> Route:
        """Where the call went."""

    @abstractmethod
    def provider(self, call: Outgoing, route: Route) -> Provider:
        """How to make the call again, for a probe."""
