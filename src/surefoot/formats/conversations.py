"""Messages and tools from other programs, in the chat form that a provider accepts."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from surefoot import jsonio
from surefoot.formats.base import BadRecordError, first_of
from surefoot.formats.parts import has_image, plain_text, result_content, user_content
from surefoot.protocols import CHAT, MESSAGES, PROTOCOLS, RESPONSES, Protocol, replies
from surefoot.protocols.bodies import leading_system
from surefoot.protocols.content import text_of
from surefoot.protocols.responses import ITEM_TYPES
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Request, Response
from surefoot.text import shorten

MAX_MESSAGES = 10_000

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
    # smolagents writes its calls and their results as text, and sends them under these roles.
    "tool-call": "assistant",
    "tool-response": "user",
}
_NUMBERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed"),
    *("frequency_penalty", "presence_penalty"),
)
_SAMPLING = ("stop", "reasoning_effort", "response_format")
_TOOL_USE = ("tool_choice", "parallel_tool_calls")


class Conversation:
    """Takes messages one at a time, keeping only chat's own fields and pairing results with calls."""

    def __init__(self, messages: Iterable[Any] = ()) -> None:
        self.messages: list[Json] = []
        self._unanswered: dict[str, str] = {}  # call id to tool name
        self._called: set[str] = set()
        for message in messages:
            self.add(message)

    def add(self, message: Any) -> None:
        """Some logs give each of a reply's parallel calls as a message. Those become one again."""
        if role_of(message) == "assistant" and self.messages and self.messages[-1].get("tool_calls"):
            message = joined([self.messages.pop(), message])
        self._append(message)

    def add_reply(self, message: Any) -> Json:
        return self._append({**as_object(message), "role": "assistant"})

    def _append(self, message: Any) -> Json:
        if len(self.messages) >= MAX_MESSAGES:
            raise BadRecordError(f"the conversation has more than {MAX_MESSAGES:,} messages.")
        if not role_of(message) and (name := as_object(message).get("role")) in self._unanswered.values():
            message = {**message, "role": "tool", "name": name}  # as LangChain's handlers log a result
        role = role_of(message)
        if role is None:
            given = shorten(repr(message.get("role") if isinstance(message, dict) else message), 40)
            raise BadRecordError(
                f"message {len(self.messages) + 1} needs the role system, developer, user, assistant or "
                f"tool, and has {given}."
            )
        content = message.get("content")
        if role == "assistant":
            clean = self._assistant(message)
        elif role == "tool" and (call_id := self._answered(message)):
            clean = {"role": "tool", "tool_call_id": call_id, "content": _result(message)}
        elif role == "tool":  # providers refuse a result that answers no call
            clean = {"role": "user", "content": _result(message)}
        else:
            clean = {"role": role, "content": (user_content if role == "user" else plain_text)(content)}
        self.messages.append(clean)
        return clean

    def request(self, model: str, tools: list[Json] | None = None, params: Json | None = None) -> Request:
        """The call that would continue the conversation so far."""
        leading = leading_system(self.messages)
        system, messages = self.messages[:leading] or None, self.messages[leading:]
        return Request("chat", model, system, messages, tools or None, sampling(params or {}, bool(tools)))

    def _assistant(self, message: Json) -> Json:
        given = _calls_in(message)
        if not isinstance(given, list) or not all(isinstance(call, dict) for call in given):
            raise BadRecordError(f"the tool calls of message {len(self.messages) + 1} must be objects.")
        calls = [_call(call, f"call_{len(self.messages)}_{index}") for index, call in enumerate(given)]
        if calls or not self.messages or self.messages[-1]["role"] != "assistant":
            self._unanswered = {}
        self._unanswered |= {call["id"]: call[call["type"]]["name"] for call in calls}
        self._called.update(self._unanswered)
        text = _reply_text(message)
        return (
            replies.reply(text, tool_calls=calls) if text or calls else {"role": "assistant", "content": ""}
        )

    def _answered(self, message: Json) -> str | None:
        waiting = self._unanswered
        call_id = as_text(message.get("tool_call_id")) or as_text(message.get("id"))
        if call_id not in waiting:
            if call_id in self._called:
                return None  # it came late or twice, and is no answer to another call
            name = message.get("name")
            call_id = next(
                (key for key in waiting if not name or waiting[key] == name), next(iter(waiting), "")
            )
        waiting.pop(call_id, None)
        return call_id or None


def role_of(message: Any) -> str | None:
    fields = as_object(message)
    return _ROLES.get(as_text(fields.get("role") or fields.get("type")).strip().lower())


def is_message(value: Any) -> bool:
    fields = as_object(value)
    spoken = "content" in fields or "tool_calls" in fields or "function_call" in fields
    return (role_of(fields) is not None and spoken) or type_of(fields) in ITEM_TYPES


def in_chat_form(messages: Any) -> list[Any]:
    """Also takes lists of Responses items and of Anthropic's messages."""
    if not isinstance(messages, list):
        raise BadRecordError("its messages must be a list.")
    objects = as_objects(messages)
    if len(objects) < len(messages):
        return messages
    for protocol in PROTOCOLS.values():
        if protocol.recognises(objects):
            return from_protocol(protocol, objects)
    return messages


def from_protocol(protocol: Protocol, messages: list[Json]) -> list[Json]:
    """As the protocol's own `chat_messages`, but with the images that it would only name."""
    converted: list[Json] = []
    for pictured, group in itertools.groupby(messages, _shows_image):
        if pictured:
            converted += itertools.chain.from_iterable(map(_with_images, group))
        else:
            converted += protocol.chat_messages(Request(protocol.name, "", messages=list(group)))
    # These may be sent again, and a provider would refuse a field that is only for people to read.
    return [{name: value for name, value in each.items() if name != "provider_calls"} for each in converted]


def _shows_image(message: Json) -> bool:
    blocks = as_objects(message.get("content"))
    held = [blocks, message.get("output"), *(block.get("content") for block in blocks)]
    return role_of(message) in ("user", None) and any(map(has_image, held))


def _with_images(message: Json) -> list[Json]:
    if "output" in message:
        return [{"role": "tool", "tool_call_id": message.get("call_id"), "content": message["output"]}]
    blocks = as_objects(message.get("content"))
    results = [block for block in blocks if type_of(block) == "tool_result"]
    rest = [block for block in blocks if type_of(block) != "tool_result"]
    answers = [{**result, "role": "tool", "tool_call_id": result.get("tool_use_id")} for result in results]
    return [*answers, {"role": "user", "content": rest}] if rest else answers


def reply_of(message: Any) -> Json:
    return Conversation().add_reply(message)


def joined(pieces: list[Json]) -> Json:
    """One assistant message from the pieces of a reply."""
    calls = [_calls_in(piece) for piece in pieces]
    if not all(isinstance(each, list) for each in calls):
        raise BadRecordError("a message's tool calls must be a list.")
    text = "\n".join(filter(None, map(_reply_text, pieces)))
    return {"role": "assistant", "content": text, "tool_calls": list(itertools.chain.from_iterable(calls))}


def protocol_of(body: Any) -> Protocol | None:
    """The protocol that this is a response in."""
    fields = as_object(body)
    if "choices" in fields:
        return CHAT
    if fields.get("object") == "response" or any(map(type_of, as_objects(fields.get("output")))):
        return RESPONSES
    return MESSAGES if "stop_reason" in fields and isinstance(fields.get("content"), list) else None


def response_of(body: Any) -> Response | None:
    """A provider's response in any protocol. None where it is not one, or holds no reply."""
    if (protocol := protocol_of(body)) is None:
        return None
    response = protocol.read_response(body)
    response.replies = list(map(reply_of, response.replies))
    return response if response.replies else None


def chat_tools(tools: Any) -> list[Json] | None:
    """Function tools in chat's form, from that form or from a bare name, description and schema."""
    if tools is None:
        return None
    if not isinstance(tools, list):
        raise BadRecordError("its tools must be a list.")
    # Gemini lists its functions inside one tool.
    groups = (first_of(as_object(tool), "function_declarations", "functionDeclarations") for tool in tools)
    tools = [each for tool, group in zip(tools, groups, strict=True) for each in as_objects(group) or [tool]]
    return [_tool(tool, number) for number, tool in enumerate(tools, 1)] or None


def sampling(params: Json, has_tools: bool) -> Json:
    """Only what shapes a reply. Nothing from a file may say where a request goes."""
    names = (*_SAMPLING, *_TOOL_USE) if has_tools else _SAMPLING
    kept: Json = {name: _number(params[name]) for name in _NUMBERS if name in params}
    kept |= {name: params.get(name) for name in names}
    return {name: value for name, value in kept.items() if value not in (None, "", [])}


def _number(value: Any) -> float | None:
    with suppress(ValueError):
        value = jsonio.loads(value) if isinstance(value, str) else value
    return value if type(value) in (int, float) and abs(value) < 2**63 else None


def _calls_in(message: Json) -> Any:
    given = message.get("tool_calls") or as_object(message.get("additional_kwargs")).get("tool_calls")
    return given or ([legacy] if (legacy := message.get("function_call")) else [])


def _reply_text(message: Json) -> str:
    content = message.get("content")
    parts = isinstance(content, list) and any(type_of(part) for part in as_objects(content))
    return (text_of(content, "") if parts else plain_text(content)) or as_text(message.get("refusal"))


def _result(message: Json) -> str | list[Json]:
    """Chat has no flag for a call that failed, so the text has to say it."""
    content = result_content(message.get("content"))
    unmarked = message.get("is_error") and isinstance(content, str) and content[:5].lower() != "error"
    return f"Error: {content}" if unmarked else content


def _call(call: Json, spare_id: str) -> Json:
    call_id = as_text(call.get("id")) or spare_id
    if custom := as_object(call.get("custom")):
        return replies.custom_call(call_id, custom.get("name"), custom.get("input"))
    function = as_object(call.get("function")) or call
    name = as_text(function.get("name")) or as_text(call.get("function"))  # Inspect's is only a name
    if not name:
        raise BadRecordError("one of its tool calls has no name.")
    arguments = function.get("arguments", function.get("args"))
    return replies.function_call(call_id, name, {} if arguments is None else arguments)


def _tool(tool: Any, number: int) -> Json:
    fields = as_object(tool)
    if type_of(fields) not in ("", "function"):
        return fields  # kept as it is, so that a tool that the provider runs is still seen as one
    function = as_object(fields.get("function")) or fields
    if not as_text(function.get("name")):
        raise BadRecordError(f"tool {number} has no name.")
    schema = function.get("parameters") or function.get("input_schema") or function.get("inputSchema")
    kept = {"name": function["name"], "description": function.get("description"), "parameters": schema}
    kept["strict"] = function.get("strict")
    return {"type": "function", "function": {key: value for key, value in kept.items() if value is not None}}
