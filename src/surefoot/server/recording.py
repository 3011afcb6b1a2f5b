"""Makes a step of a copy of the bytes that go back to the client."""

from __future__ import annotations

from surefoot.credentials import scrub, secrets_among
from surefoot.errors import InputError
from surefoot.monitoring import Counters
from surefoot.pipeline.exchange import Exchange
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.compression import Decoder
from surefoot.protocols.sse import MAX_STREAM_BYTES, StreamRecorder
from surefoot.providers.forwarding import Answer, Forwarder, Outgoing
from surefoot.providers.rate_limits import retry_after
from surefoot.records import Response


class Recording:
    """Nothing here raises, and only the first `finish` counts."""

    def __init__(self, exchange: Exchange, call: Outgoing, forwarder: Forwarder, counters: Counters) -> None:
        self.exchange = exchange
        self.finished = False
        self._protocol = PROTOCOLS[exchange.request.protocol]
        self._call = call
        self._forwarder = forwarder
        self._counters = counters
        self._answer: Answer | None = None
        self._events: StreamRecorder | None = None
        self._decoder: Decoder | None = None
        self._pieces: list[bytes] = []
        self._unreadable: str | None = None

    @property
    def ended(self) -> bool:
        """Whether a stream's last event is among the bytes so far."""
        return self._events is not None and self._events.ended

    def start(self, answer: Answer) -> None:
        self._answer = answer
        if answer.status == 429:
            self.exchange.note_rate_limit(retry_after(answer.headers))
        # Some servers label a stream wrongly, and the recorder also reads a plain reply.
        if answer.status < 300 and (answer.is_events or self.exchange.request.params.get("stream")):
            self._events = StreamRecorder(self._protocol)
            self.exchange.watch(self._events.peek)

    def feed(self, chunk: bytes) -> None:
        if self.finished or self._unreadable or self._answer is None:
            return
        try:
            self._decoder = self._decoder or Decoder(self._answer.encoding, MAX_STREAM_BYTES)
            (self._events.feed if self._events else self._pieces.append)(self._decoder.decode(chunk))
        except InputError as error:
            self._unreadable = f"The reply was passed on but could not be recorded. {error}"
            self._counters.warn("dropped", "unreadable_reply")
        except Exception as error:
            self._unreadable = "The reply was passed on but could not be recorded."
            self._counters.failed("recording", error)

    def fail(self, why: str) -> None:
        """The provider gave no answer."""
        self._record(Response("error", error=why))

    def finish(self, cut_short: str | None = None) -> None:
        if not self.finished:
            response = Response("incomplete")
            with self._counters.guard("recording"):
                response = self._response(cut_short or self._unreadable)
            self._record(response)

    def _response(self, cut_short: str | None) -> Response:
        if self._answer is None:
            return Response("incomplete", error=cut_short)
        if self._events is not None:
            response = self._events.result()
        else:
            response = self._protocol.read_response(b"".join(self._pieces), self._answer.status)
            if cut_short and response.status == "error" and self._answer.status < 300:
                response = Response("incomplete")
        if response.status == "incomplete":
            response.error = response.error or cut_short
        self._answer.amend(response)
        return response

    def _record(self, response: Response) -> None:
        self.finished = True
        with self._counters.guard("recording"):
            call = self._call
            if response.error:  # providers quote the key that they refuse
                given = {"headers": dict(call.headers), "url": f"?{call.query}"}
                keys = secrets_among([given, self.exchange.request.params, self.exchange.request.tools])
                response.error = scrub(response.error, [*keys, *self._forwarder.secrets])
            route = call.route()
            self.exchange.finish(response, route, self._forwarder.provider(call, route))
