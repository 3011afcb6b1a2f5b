"""Reads a provider's reply from a copy of the bytes that go back to the client."""

from __future__ import annotations

from surefoot.errors import InputError
from surefoot.protocols import Protocol
from surefoot.protocols.compression import Decoder
from surefoot.protocols.sse import MAX_STREAM_BYTES, StreamRecorder
from surefoot.providers.base import Answer
from surefoot.records import Response
from surefoot.telemetry.monitoring import Counters


class ReplyReader:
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
