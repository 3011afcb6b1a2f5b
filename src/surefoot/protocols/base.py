"""What every wire format offers the rest of Surefoot."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from surefoot.records import Injection, Json, ProtocolName, Request, Response


class Call(NamedTuple):
    """A tool call. `arguments` is JSON text, or whatever the model wrote instead."""

    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    """One entry of `Request.messages`, reduced to what stays the same when a client sends it again.

    Cache markers, null fields, reasoning, and the choice of string or list content are left out.
    `tool` is any entry that returns a tool's result, and `system` a late instruction.
    """

    role: Literal["user", "assistant", "tool", "system"]
    text: str
    calls: tuple[Call, ...] = ()
    media: tuple[str, ...] = ()  # identifies each image, file or sound


class Assembler(ABC):
    """Builds the record of a streamed reply from a copy of its events. No input makes it raise."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def result(self, *, done: bool = False) -> Response:
        """The reply so far: `incomplete` unless its events ended it, or `done` says that the stream did."""


class Protocol(ABC):
    """One wire format. No method changes its arguments."""

    name: ClassVar[ProtocolName]
    path: ClassVar[str]  # below a base URL that ends in /v1

    @abstractmethod
    def read_request(self, body: Json) -> Request:
        """Split a body, sharing its objects. Raises InputError where it is not of this protocol."""

    @abstractmethod
    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        """The body to send: the caller's own, with the text added and nothing else changed."""

    @abstractmethod
    def turn(self, message: Json) -> Turn:
        """Read one entry of `Request.messages`. No input makes it raise."""

    @abstractmethod
    def system_text(self, request: Request) -> str: ...

    @abstractmethod
    def chat_messages(self, request: Request) -> list[Json]:
        """The request's system text and messages in chat form, for people and writing models to read."""

    @abstractmethod
    def read_response(self, body: Any, status: int = 200) -> Response:
        """Read a whole reply, or an error of any shape. No input makes it raise."""

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def why_not_probe(self, request: Request) -> str | None:
        """Why resampling could have side effects or mean nothing; None where it is safe."""

    @abstractmethod
    def for_sampling(self, request: Request) -> Request:
        """The request as a probe sends it: one choice, not streamed, not stored, with no seed."""

    @abstractmethod
    def question(self, model: str, text: str, max_tokens: int) -> Request:
        """A request of Surefoot's own, with one user message."""

    @abstractmethod
    def error_body(self, status: int, message: str) -> Json:
        """An error in the shape that this protocol's clients parse."""

    def previous_response(self, request: Request) -> str | None:
        """The id of the reply that this request continues, where the provider keeps the history."""
        return None

    def conversation(self, request: Request) -> str | None:
        """The id of the provider's conversation that this request adds to."""
        return None

    def keeps_history(self, request: Request) -> bool:
        """Whether earlier turns live at the provider, so that `messages` holds only the new ones."""
        return False

    def hides_history(self, request: Request) -> bool:
        """Whether the model sees earlier turns that cannot be read from the request."""
        return self.keeps_history(request)

    def keeps_system_text(self, request: Request) -> bool:
        """Whether added system text joins that history, so that a chained request must not repeat it."""
        return False
