"""Put a streamed Responses reply back together.

The last event carries the whole response. The others matter when a stream is cut short, and for
servers that leave the output out of that event.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from surefoot.protocols import replies, responses_reply
from surefoot.protocols.base import Assembler
from surefoot.protocols.values import as_index, as_object, as_objects, as_text, type_of
from surefoot.records import Json, Response

_ENDINGS = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
# The type of item that each delta belongs to, and what it adds to.
_DELTAS = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "refusal"),
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
}


@dataclass(slots=True)
class _Item:
    fields: Json
    pieces: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def whole(self) -> Json:
        item, parts = dict(self.fields), []
        for name, pieces in self.pieces.items():
            text = "".join(pieces)
            if name == "refusal":
                parts.append({"type": "refusal", "refusal": text})
            elif name in ("text", "reasoning"):
                parts.append({"type": "output_text" if name == "text" else "reasoning_text", "text": text})
            else:
                item[name] = [{"type": "summary_text", "text": text}] if name == "summary" else text
        return item | {"content": parts} if parts else item


class ResponsesAssembler(Assembler):
    def __init__(self) -> None:
        self._response: Json = {}
        self._items: dict[int | str, _Item] = {}
        self._ending: str | None = None
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        kind = type_of(event)
        if kind in _DELTAS:
            item_type, name = _DELTAS[kind]
            key = _key(event, event.get("item_id"))
            if key not in self._items:
                self._items[key] = _Item({"type": item_type})
            self._items[key].pieces[name].append(as_text(event.get("delta")))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = as_object(event.get("item"))
            self._items[_key(event, item.get("id"))] = _Item(item)
        elif kind == "response.error" or replies.holds_error(event):
            self._error = self._error or replies.error_text(event)
        elif self._ending is None:
            self._response = as_object(event.get("response")) or self._response
            self._ending = _ENDINGS.get(kind)

    def result(self, *, done: bool = False) -> Response:
        # `done` is no evidence here: only the last event ends a response.
        state = self._ending or "in_progress"
        if state == "completed" and self._response.get("status") in ("incomplete", "failed", "cancelled"):
            state = self._response["status"]
        output = as_objects(self._response.get("output")) if self._ending else []
        output = output or [item.whole() for item in self._items.values()]
        response = responses_reply.read_response({**self._response, "status": state, "output": output})
        if self._error:
            response.status, response.error = "error", self._error
        return response


def _key(event: Json, item_id: object) -> int | str:
    index = as_index(event.get("output_index"))
    return as_text(item_id) if index is None else index
