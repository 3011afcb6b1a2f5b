"""Makes a step of a copy of the bytes that go back to the client."""

from __future__ import annotations

from surefoot.errors import InputError
from surefoot.pipeline.exchange import Exchange
from surefoot.privacy.credentials import scrub, secrets_among
from surefoot.protocols import PROTOCOLS, Protocol
from surefoot.protocols.compression import Decoder
from surefoot.protocols.sse import MAX_STREAM_BYTES, StreamRecorder
from surefoot.providers.base import Answer, Forwarder, Outgoing
from surefoot.providers.rate_limits import retry_after
from surefoot.records import Response
from surefoot.telemetry.monitoring import Counters


class Reader:
    """Reads one answer from its bytes, however they are split and encoded. Nothing here raises."""

    def __init__(self, protocol: Protocol, answer: Answer, counters: Counters, *, streamed: bool) -> None:
        self._protocol = protocol
        self._answer = answer
        self._counters = counters
        # Some servers label a stream wrongly, and the recorder also reads a plain reply.
        self.events = (
            StreamRecorder(protocol) if answer.status < 300 and (answer.is_events or streamed) else None
        )
        self._decoder: Decoder | None = None
        self._pieces: list[bytes] = []
        self._unreadable: str | None = None

    def feed(self, chunk: bytes) -> None:
        if self._unreadable:
            return
        try:
            self._decoder = self._decoder or Decoder(self._answer.encoding, MAX_STREAM_BYTES)
            (self.events.feed if self.events else self._pieces.append)(self._decoder.decode(chunk))
        except InputError as error:
            self._unreadable = f"The reply was passed on but could not be recorded. {error}"
            self._counters.warn("dropped", "unreadable_reply")
        except Exception as error:
            self._unreadable = "The reply was passed on but could not be recorded."
            self._counters.failed("recording", error)

    def response(self, cut_short: str | None = None) -> Response:
        cut_short = cut_short or self._unreadable
        with self._counters.guard("recording"):
            if self.events is not None:
                response = self.events.result()
            else:
                response = self._protocol.read_response(b"".join(self._pieces), self._answer.status)
                if cut_short and response.status == "error" and self._answer.status < 300:
                    response = Response("incomplete")
            if response.status == "incomplete":
                response.error = response.error or cut_short
            self._answer.amend(response)
            return response
        return Response("incomplete")


class Recording:
    """Nothing here raises, and only the first `finish` counts."""

    def __init__(self, exchange: Exchange, call: Outgoing, forwarder: Forwarder, counters: Counters) -> None:
        self.exchange = exchange
        self.protocol = PROTOCOLS[exchange.request.protocol]
        self.call = call
        self.forwarder = forwarder
        self.finished = False
        self._counters = counters
        self._reader: Reader | None = None

    @property
    def ended(self) -> bool:
        """Whether a stream's last event is among the bytes so far."""
        return bool(self._reader and self._reader.events and self._reader.events.ended)

    def reader(self, answer: Answer) -> Reader:
        if answer.status == 429:
            self.exchange.note_rate_limit(retry_after(answer.headers))
        streamed = bool(self.exchange.request.params.get("stream"))
        return Reader(self.protocol, answer, self._counters, streamed=streamed)

    def start(self, answer: Answer) -> None:
        self._reader = self.reader(answer)
        if self._reader.events:
            self.exchange.watch(self._reader.events.peek)

    def feed(self, chunk: bytes) -> None:
        if self._reader and not self.finished:
            self._reader.feed(chunk)

    def fail(self, why: str) -> None:
        """The provider gave no answer."""
        self._record(Response("error", error=why))

    def finish(self, cut_short: str | None = None) -> None:
        if not self.finished:
            self._record(
                self._reader.response(cut_short) if self._reader else Response("incomplete", error=cut_short)
            )

    def scrubbed(self, response: Response) -> Response:
        """Providers quote the key that they refuse."""
        if response.error:
            given = {"headers": dict(self.call.headers), "url": f"?{self.call.query}"}
            keys = secrets_among([given, self.exchange.request.params, self.exchange.request.tools])
            response.error = scrub(response.error, [*keys, *self.forwarder.secrets])
        return response

    def _record(self, response: Response) -> None:
        self.finished = True
        with self._counters.guard("recording"):
            route = self.call.route()
            self.exchange.finish(self.scrubbed(response), route, self.forwarder.provider(self.call, route))
