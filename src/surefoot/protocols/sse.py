"""Records a streamed reply from a copy of its server-sent events."""

from codecs import BOM_UTF8

from surefoot.protocols import replies
from surefoot.protocols.base import Protocol
from surefoot.protocols.values import type_of
from surefoot.records import Response

# Far above any real reply: 128,000 tokens at one event each come to about 40 MB.
MAX_STREAM_BYTES = 128 * 2**20


class StreamRecorder:
    """Builds a reply's record from its stream, however the bytes are split. No input makes it raise.

    It reads the first `limit` bytes, so neither an event nor the record can grow past that. A longer
    stream that had not ended by then is recorded as `incomplete`.

    Libraries for server-sent events pull from a connection that they own. This is pushed a copy of bytes
    that are on their way to the client.
    """

    def __init__(self, protocol: Protocol, *, limit: int = MAX_STREAM_BYTES) -> None:
        self._protocol = protocol
        self._assembler = protocol.assembler()
        self._limit = limit
        self._size = 0
        self._line = bytearray()
        self._first_line = True
        self._after_cr = False
        self._name = b""
        self._data = bytearray()
        self._done = False
        self.ended = False  # its last event has come, so a client may already act on the reply
        # Until a data line comes, this may be a whole reply from a server that ignored `stream`.
        self._plain: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> None:
        room = self._limit - self._size
        self._size += len(chunk)
        if room <= 0 or not chunk:
            return
        chunk = bytes(chunk[:room])
        if self._plain is not None:
            self._plain += chunk
        skip = self._after_cr and chunk.startswith(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        for piece in chunk[skip:].splitlines(keepends=True):
            self._line += piece
            if piece.endswith((b"\n", b"\r")):
                self._end_line()

    def peek(self) -> Response:
        """The reply so far. Unlike `result`, it may be called in the middle of an event."""
        return self._assembler.result(done=self._done)

    def result(self) -> Response:
        """The record, once the stream has stopped. A last event that was cut short is left out."""
        self._end_line()
        self._end_event()
        plain = bytes(self._plain or b"").removeprefix(BOM_UTF8)
        if isinstance(body := replies.parsed(plain), dict | list):
            return self._protocol.read_response(body)
        response = self._assembler.result(done=self._done)
        if response.status == "incomplete" and self._size > self._limit:
            response.error = f"Only the first {self._limit:,} bytes of the stream were recorded."
        return response

    def _end_line(self) -> None:
        line = self._line.rstrip(b"\r\n")
        self._line.clear()
        if self._first_line:
            line, self._first_line = line.removeprefix(BOM_UTF8), False
        if not line:
            self._end_event()
            return
        field, _, value = line.partition(b":")
        if field == b"event":
            self._name = bytes(value.strip())
        elif field == b"data":
            self._plain = None
            self._data += value.removeprefix(b" ") + b"\n"

    def _end_event(self) -> None:
        name, data = self._name, self._data
        self._name, self._data = b"", bytearray()
        if not data or self._done:  # clients stop reading at [DONE]
            return
        payload = bytes(data.strip())
        if payload == b"[DONE]":
            self._done = self.ended = True
            return
        event = replies.parsed(payload)
        if name == b"error" and not (isinstance(event, dict) and replies.holds_error(event)):
            event = {"type": "error", "error": event}
        if isinstance(event, dict):
            if name and "type" not in event:
                event["type"] = name.decode(errors="replace")
            self._assembler.add(event)
            self.ended = self.ended or type_of(event) in self._protocol.last_events
