"""Messages and tools from other programs, in the chat form that a provider accepts."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from surefoot import jsonio
from surefoot.formats.base import UNTIMED, BadRecordError
from surefoot.protocols import CHAT, PROTOCOLS, replies
from surefoot.protocols.bodies import leading_system
from surefoot.protocols.content import text_of
from surefoot.protocols.responses import ITEM_TYPES
from surefoot.protocols.values import as_object, as_objects, as_text, json_text, type_of
from surefoot.records import Json, Request, Response, Step
from surefoot.text import shorten

MAX_MESSAGES = 10_000

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool")},
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
}
_NUMBERS = (
    *("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed"),
    *("frequency_penalty", "presence_penalty"),
)
_SAMPLING = ("stop", "reasoning_effort", "response_format")
_TOOL_USE = ("tool_choice", "parallel_tool_calls")
_KEPT_PARTS = ("image_url", "input_audio", "file")


class Conversation:
    """Takes messages one at a time, keeping only chat's own fields and pairing results with calls."""

    def __init__(self, messages: Iterable[Any] = ()) -> None:
        self.messages: list[Json] = []
        self._unanswered: dict[str, str] = {}  # call id to tool name
        for message in messages:
            self.add(message)

    def add(self, message: Any) -> Json:
        if len(self.messages) >= MAX_MESSAGES:
            raise BadRecordError(f"the conversation has more than {MAX_MESSAGES:,} messages.")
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
            clean = {"role": "tool", "tool_call_id": call_id, "content": plain_text(content)}
        elif role == "user":
            clean = {"role": role, "content": _user_content(content)}
        else:
            # Providers refuse a result that answers no call.
            clean = {"role": "user" if role == "tool" else role, "content": plain_text(content)}
        self.messages.append(clean)
        return clean

    def request(self, model: str, tools: list[Json] | None = None, params: Json | None = None) -> Request:
        """The call that would continue the conversation so far."""
        leading = leading_system(self.messages)
        system, messages = self.messages[:leading] or None, self.messages[leading:]
        return Request("chat", model, system, messages, tools or None, sampling(params or {}, bool(tools)))

    def step(self, message: Any, request: Request, response: Response | None = None) -> Step:
        """Add an assistant message as the reply to `request`."""
        response = response or Response()
        response.replies = [self.add(message)]
        return Step("", request, response, id="", started_at=UNTIMED)

    def _assistant(self, message: Json) -> Json:
        given = message.get("tool_calls") or ([legacy] if (legacy := message.get("function_call")) else [])
        if not isinstance(given, list) or not all(isinstance(call, dict) for call in given):
            raise BadRecordError(f"the tool calls of message {len(self.messages) + 1} must be objects.")
        calls = [_call(call, f"call_{len(self.messages)}_{index}") for index, call in enumerate(given)]
        if calls or not self.messages or self.messages[-1]["role"] != "assistant":
            self._unanswered = {}
        self._unanswered |= {call["id"]: call[call["type"]]["name"] for call in calls}
        content = message.get("content")
        parts = isinstance(content, list) and any(type_of(part) for part in as_objects(content))
        text = (text_of(content, "") if parts else plain_text(content)) or as_text(message.get("refusal"))
        return (
            replies.reply(text, tool_calls=calls) if text or calls else {"role": "assistant", "content": ""}
        )

    def _answered(self, message: Json) -> str | None:
        waiting = self._unanswered
        call_id = as_text(message.get("tool_call_id")) or as_text(message.get("id"))
        if call_id not in waiting:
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
            return protocol.chat_messages(Request(protocol.name, "", messages=objects))
    return messages


def reply_of(message: Any) -> Json:
    return Conversation().add({**as_object(message), "role": "assistant"})


def chat_replies(body: Any) -> list[Json]:
    """The messages in a chat completion, each with its finish reason."""
    response = CHAT.read_response(body)
    pairs = zip(response.replies, response.finish_reasons, strict=True)
    return [{**reply, "finish_reason": reason} for reply, reason in pairs]


def chat_tools(tools: Any) -> list[Json] | None:
    """Function tools in chat's form, from that form or from a bare name, description and schema."""
    if tools is None:
        return None
    if not isinstance(tools, list):
        raise BadRecordError("its tools must be a list.")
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


def plain_text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return (text_of(content) if isinstance(content, list) else "") or json_text(content)


def _user_content(content: Any) -> str | list[Json]:
    if not isinstance(content, list):
        return plain_text(content)
    parts = [_part(part) for part in content]
    return parts if any(part["type"] != "text" for part in parts) else text_of(parts)


def _part(part: Any) -> Json:
    fields = as_object(part)
    kind = type_of(fields)
    if kind in _KEPT_PARTS and isinstance(fields.get(kind), dict):
        return {"type": kind, kind: fields[kind]}
    source = as_object(fields.get("source"))
    url = as_text(fields.get("image_url")) or as_text(fields.get("image")) or as_text(source.get("url"))
    if source.get("data"):
        url = f"data:{source.get('media_type')};base64,{source['data']}"
    if "image" in kind and url.startswith(("data:", "https://", "http://")):
        return {"type": "image_url", "image_url": {"url": url}}
    has_text = isinstance(part, str) or "text" in fields
    return {"type": "text", "text": text_of([part]) if has_text else f"[{kind}]" if kind else json_text(part)}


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
