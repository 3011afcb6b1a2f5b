"""The interface of a wire format. A new one subclasses `Protocol`, and is listed in `PROTOCOLS`."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from surefoot import jsonio
from surefoot.protocols import bodies, replies
from surefoot.protocols.content import Turn
from surefoot.protocols.values import as_object, type_of
from surefoot.records import Injection, Json, Request, Response

_EVENT_NAME = re.compile(r"[\w.-]+")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Assembler(ABC):
    """Builds the record of a streamed reply from a copy of its events. No input makes it raise."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def result(self, *, done: bool = False) -> Response:
        """The reply so far: `incomplete` unless its events ended it, or `done` says that the stream did."""


class Fragments:
    """An object in a stream whose text fields arrive in pieces. They are kept apart, and joined once."""

    def __init__(self, fields: Json) -> None:
        self.fields = fields
        self.pieces: defaultdict[str, list[str]] = defaultdict(list)

    def texts(self) -> dict[str, str]:
        return {name: "".join(pieces) for name, pieces in self.pieces.items()}


class Protocol(ABC):
    """One wire format. No method changes its arguments."""

    name: ClassVar[str]
    path: ClassVar[str]  # below a base URL that ends in /v1
    vendor: ClassVar[str] = "openai"  # who defined it, as OpenTelemetry names providers
    headers: ClassVar[dict[str, str]] = {}  # that every request must carry
    history_field: ClassVar[str] = "messages"
    system_field: ClassVar[str | None] = None  # where system text has a field of its own
    supports_n: ClassVar[bool] = False  # one request can ask for several replies
    takes_chat_tools: ClassVar[bool] = False  # tools are declared as chat completions declares them
    chains_replies: ClassVar[bool] = False  # a request can continue a reply by naming its id
    last_events: ClassVar[tuple[str, ...]] = ()  # the types of event that end a stream
    stream_end: ClassVar[bytes] = b""  # follows the last event of a stream that went well

    # Paths below the `litellm` module. The wrapper serves the protocols that have a blocking function.
    litellm_function: ClassVar[str | None] = None
    litellm_async_function: ClassVar[str]
    litellm_positional: ClassVar[tuple[str, ...]] = ("model", "messages")
    # What a client may hand to LiteLLM, which takes hundreds of other names as its own controls.
    litellm_fields: ClassVar[frozenset[str]]
    litellm_required: ClassVar[tuple[str, ...]] = ()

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
    def _read_reply(self, body: Json) -> Response | None:
        """Read the body of a successful call. None if it holds no reply."""

    @abstractmethod
    def assembler(self) -> Assembler: ...

    @abstractmethod
    def why_not_probe(self, request: Request) -> str | None:
        """Why resampling could have side effects or mean nothing; None where it is safe."""

    def read_response(self, body: Any, status: int = 200) -> Response:
        """Read a whole reply, or an error of any shape. No input makes it raise."""
        body = replies.parsed(body)
        response = self._read_reply(as_object(body)) if 200 <= status < 300 else None
        return response or replies.failure(body, status)

    def for_sampling(self, request: Request) -> Request:
        """The request as a probe sends it: one choice, not streamed, not stored, with no seed."""
        return bodies.for_one_sample(request)

    def takes_text(self, request: Request, index: int) -> bool:
        """Whether text added to that message would reach the model, and break nothing."""
        return True

    def without_signed_thinking(self, request: Request) -> Request:
        """For a replay that changes what came before a reply, to which Claude binds its thinking."""
        return request

    def question(self, model: str, text: str, max_tokens: int) -> Request:
        """A request of Surefoot's own, with one user message."""
        params = self._question_params(model, max_tokens)
        return Request(self.name, model, messages=[{"role": "user", "content": text}], params=params)

    def _question_params(self, model: str, max_tokens: int) -> Json:
        return {"max_tokens": max_tokens}

    def key_headers(self, key: str, given: Mapping[str, str]) -> dict[str, str]:
        """The headers that carry a key, to be set over those `given`."""
        return {"authorization": f"Bearer {key}"}

    def error_body(self, status: int, message: str) -> Json:
        """An error in the shape that this protocol's clients parse."""
        kind = "server_error" if status >= 500 else _ERROR_TYPES.get(status, "invalid_request_error")
        return {"error": {"message": message, "type": kind, "param": None, "code": None}}

    def encode_event(self, event: Json) -> bytes:
        """One server-sent event, named by its type, since Anthropic's SDK skips any that has no name."""
        data = b"data: " + jsonio.dumps(event) + b"\n\n"
        name = _EVENT_NAME.fullmatch(type_of(event))
        return b"event: " + name[0].encode() + b"\n" + data if name else data

    def encode_error(self, status: int, message: str) -> bytes:
        """An error for a stream whose status line has gone out. Send nothing after it."""
        return self.encode_event(self.error_body(status, message))

    def with_usage(self, body: Json) -> Json | None:
        """The body with a request for token counts, or None where its reply has them anyway."""
        return None

    def without_usage(self, event: Json) -> Json | None:
        """An event as it would be without `with_usage`: itself if it has no counts, None if nothing else."""
        return event

    def is_usage_alone(self, event: Json) -> bool:
        """Whether an event is the one that `with_usage` adds, as against one that comes unasked."""
        return False

    def accepts_system(self, system: Any) -> bool:
        """Whether a value read from a file can stand as `Request.system`."""
        return True

    def recognises(self, messages: list[Json]) -> bool:
        """Whether messages of unknown origin are in this protocol's form, and not in chat's."""
        return False

    def may_be_chained(self, request: Request) -> bool:
        """Whether a later request may name this one's reply."""
        return self.chains_replies

    def previous_response(self, request: Request) -> str | None:
        """The id of the reply that this request continues, where the provider keeps the history."""
        return None

    def conversation(self, request: Request) -> str | None:
        """The id of the provider's conversation that this request adds to."""
        return None

    def keeps_history(self, request: Request) -> bool:
        """Whether earlier turns live at the provider, so that `messages` holds only the new ones."""
        return bool(self.previous_response(request) or self.conversation(request))

    def hides_history(self, request: Request) -> bool:
        """Whether the model sees earlier turns that cannot be read from the request."""
        return self.keeps_history(request)

    def keeps_system_text(self, request: Request) -> bool:
        """Whether added system text joins that history, so that a chained request must not repeat it."""
        return False
