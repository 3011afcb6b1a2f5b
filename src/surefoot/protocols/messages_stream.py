"""Put a streamed Anthropic message back together."""

from collections import defaultdict
from dataclasses import dataclass, field

from surefoot.protocols import messages_reply, replies
from surefoot.protocols.base import Assembler
from surefoot.protocols.values import as_index, as_object, as_objects, as_text, type_of, without_nulls
from surefoot.records import Json, Response

# The field that carries each delta, and the type of block to assume if its start was never sent.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "unknown"),
}


@dataclass(slots=True)
class _Block:
    fields: Json
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def whole(self) -> Json:
        block = dict(self.fields)
        for name, pieces in self.pieces.items():
            text = "".join(pieces)
            if name != "partial_json":
                block[name] = as_text(block.get(name)) + text
            elif text:  # kept as text, since a stream may stop in the middle of it
                block["input"] = text
        return block


class MessagesAssembler(Assembler):
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, _Block] = {}
        self._stop_reason = ""
        self._stopped = False
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        kind, index = type_of(event), as_index(event.get("index")) or 0
        delta = as_object(event.get("delta"))
        if kind == "content_block_delta" and type_of(delta) in _DELTAS:
            name, block_type = _DELTAS[type_of(delta)]
            if index not in self._blocks:
                self._blocks[index] = _Block({"type": block_type})
            self._blocks[index].pieces[name].append(as_text(delta.get(name)))
        elif kind == "content_block_start":
            self._blocks[index] = _Block(as_object(event.get("content_block")))
        elif kind == "message_start":
            self._message = as_object(event.get("message"))
            self._stop_reason = as_text(self._message.get("stop_reason"))
            self._usage.update(without_nulls(as_object(self._message.get("usage"))))
        elif kind == "message_delta":
            self._stop_reason = as_text(delta.get("stop_reason")) or self._stop_reason
            self._usage.update(without_nulls(as_object(event.get("usage"))))  # running totals
        elif kind == "message_stop":
            self._stopped = True
        elif replies.holds_error(event):
            self._error = self._error or replies.error_text(event)

    def result(self, *, done: bool = False) -> Response:
        content = as_objects(self._message.get("content"))
        content += [self._blocks[index].whole() for index in sorted(self._blocks)]
        response = messages_reply.read_message(
            {**self._message, "content": content, "stop_reason": self._stop_reason, "usage": self._usage}
        )
        ended = done or self._stopped or bool(self._stop_reason)
        if self._error:
            response.status, response.error = "error", self._error
        elif not ended:
            response.status = "incomplete"
        elif not (self._message or content):
            response.status, response.error = "error", replies.EMPTY_STREAM
        if not content and response.status != "ok":
            response.replies, response.finish_reasons = [], []
        return response
