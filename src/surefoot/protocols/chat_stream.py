"""Put a streamed chat completion back together. Text is kept in pieces and joined once."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from surefoot.protocols import chat_reply, replies
from surefoot.protocols.base import Assembler
from surefoot.protocols.content import text_of
from surefoot.protocols.values import (
    arguments_text,
    as_index,
    as_object,
    as_objects,
    as_text,
    type_of,
    without_nulls,
)
from surefoot.records import Json, Response


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)
        self._id = ""
        self._usage: Json = {}
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        self._id = self._id or as_text(event.get("id"))
        if usage := as_object(event.get("usage") or as_object(event.get("x_groq")).get("usage")):
            self._usage.update(without_nulls(usage))
        if replies.holds_error(event):
            self._error = self._error or replies.error_text(event)
        for choice in as_objects(event.get("choices")):
            self._choices[as_index(choice.get("index")) or 0].add(choice)

    def result(self, *, done: bool = False) -> Response:
        choices = [self._choices[index].whole() for index in sorted(self._choices)]
        response = chat_reply.read_completion({"id": self._id, "usage": self._usage, "choices": choices})
        if error := self._error or response.error:
            response.status, response.error = "error", error
        elif done and not choices:
            response.status, response.error = "error", replies.EMPTY_STREAM
        elif not done and not (choices and all(response.finish_reasons)):
            response.status = "incomplete"
        return response


@dataclass(slots=True)
class _Call:
    id: str = ""
    custom: bool = False
    name: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None

    def is_other_than(self, call_id: str, name: str, *, indexed: bool) -> bool:
        """Whether a fragment opens a new call: some servers give all calls one index, or none."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        return bool(self.arguments) and (not indexed or self.name != [name])

    def whole(self) -> Json:
        kind, payload = ("custom", "input") if self.custom else ("function", "arguments")
        fields = {"name": "".join(self.name), payload: "".join(self.arguments)}
        return {"id": self.id, kind: fields, "extra_content": self.extra_content}


class _Blocks:
    """Reasoning that arrives as fragments of typed blocks, each closed by its signature."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Json, defaultdict[str, list[str]]]] = []

    def add(self, fragment: Json) -> None:
        if not self._continues(fragment):
            self._blocks.append(({}, defaultdict(list)))
        fields, texts = self._blocks[-1]
        for name, value in fragment.items():
            if name in ("thinking", "text", "summary") and isinstance(value, str):
                texts[name].append(value)
            elif value not in (None, ""):
                fields[name] = value

    def _continues(self, fragment: Json) -> bool:
        if not self._blocks:
            return False
        last = self._blocks[-1][0]
        if last.get("signature") or last.get("data"):
            return False
        return type_of(last) == type_of(fragment) and last.get("index") == fragment.get("index")

    def whole(self) -> list[Json]:
        return [
            fields | {name: "".join(pieces) for name, pieces in texts.items()}
            for fields, texts in self._blocks
        ]


class _Choice:
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._blocks: defaultdict[str, _Blocks] = defaultdict(_Blocks)
        self._lists: defaultdict[str, list[Json]] = defaultdict(list)
        self._calls: list[tuple[int, _Call]] = []
        self._open: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str], _Call] = {}
        self._audio_id = ""
        self._extra_content: Any = None
        self._finish_reason = ""
        self._error: Any = None

    def add(self, choice: Json) -> None:
        self._finish_reason = as_text(choice.get("finish_reason")) or self._finish_reason
        self._error = self._error or choice.get("error")
        delta = as_object(choice.get("delta"))
        audio = as_object(delta.get("audio"))
        self._audio_id = self._audio_id or as_text(audio.get("id"))
        self._extra_content = delta.get("extra_content") or self._extra_content
        for name, piece in (
            ("content", text_of(delta.get("content"), "")),
            ("refusal", chat_reply.refusal(delta)),
            ("reasoning_content", chat_reply.reasoning(delta)),
            ("transcript", as_text(audio.get("transcript"))),
        ):
            if piece:
                self._texts[name].append(piece)
        for name in ("thinking_blocks", "reasoning_details"):
            for fragment in as_objects(delta.get(name)):
                self._blocks[name].add(fragment)
        for name in ("annotations", "reasoning_items"):
            self._lists[name] += as_objects(delta.get(name))
        fragments = as_objects(delta.get("tool_calls"))
        if not fragments and (function := as_object(delta.get("function_call"))):
            fragments = [{"index": 0, "function": function}]
        for fragment in fragments:
            self._add_to_call(fragment)

    def _add_to_call(self, fragment: Json) -> None:
        custom = as_object(fragment.get("custom"))
        fields = custom or as_object(fragment.get("function"))
        index, call_id = as_index(fragment.get("index")), as_text(fragment.get("id"))
        name = as_text(fields.get("name"))
        call = self._by_id.get((index, call_id)) or self._open.get(index)
        if call is None or call.is_other_than(call_id, name, indexed=index is not None):
            call = _Call()
            self._calls.append((index or 0, call))
        self._open[index] = call
        if call_id and not call.id:
            call.id = call_id
            self._by_id[index, call_id] = call
        if name and call.name != [name]:  # some servers repeat the name in every fragment
            call.name.append(name)
        if piece := arguments_text(fields.get("input" if custom else "arguments")):
            call.arguments.append(piece)
        call.custom = call.custom or bool(custom)
        call.extra_content = fragment.get("extra_content") or call.extra_content

    def whole(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        message |= {name: blocks.whole() for name, blocks in self._blocks.items()}
        message |= self._lists
        message["tool_calls"] = [call.whole() for _, call in sorted(self._calls, key=lambda pair: pair[0])]
        message["audio"] = {"id": self._audio_id, "transcript": message.pop("transcript", "")}
        message["extra_content"] = self._extra_content
        return {"message": message, "finish_reason": self._finish_reason, "error": self._error}
