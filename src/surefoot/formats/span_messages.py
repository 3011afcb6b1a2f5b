"""What a span says was sent to a model and came back, in each convention that instrumentations use."""

from __future__ import annotations

from typing import Any, TypeGuard

from surefoot.formats.base import first_of, parsed
from surefoot.formats.conversations import (
    from_protocol,
    is_message,
    joined,
    protocol_of,
    response_of,
    role_of,
)
from surefoot.formats.parts import has_image, plain_text
from surefoot.formats.spans import Span
from surefoot.protocols import CHAT, RESPONSES
from surefoot.protocols.responses import ITEM_TYPES
from surefoot.protocols.values import as_object, as_objects, json_text, type_of
from surefoot.records import Json

_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}

# The keys of Gemini's parts, from Python and from JSON, and of Bedrock's.
_CALLS = ("function_call", "functionCall", "toolUse")
_RESULTS = ("function_response", "functionResponse", "toolResult")

_Messages = tuple[list[Any], list[Any]]


def messages_of(span: Span) -> _Messages:
    """Each side from the first convention that has it."""
    sent: list[Any] = []
    received: list[Any] = []
    for convention in (_bodies, _parts, _openinference, _numbered, _events, _gemini, _vercel, _values):
        if not (sent and received):
            theirs = convention(span)
            sent, received = sent or theirs[0], received or theirs[1]
    return sent, received


def _bodies(span: Span) -> _Messages:
    """A copy of the provider's request and response, which no limit on attributes has thinned."""
    request, body = (parsed(span.attributes.get(f"{way}.value")) for way in ("input", "output"))
    if (response := response_of(body)) is None:
        return [], []
    protocol = protocol_of(body) or CHAT
    if not isinstance(request, dict):  # only the history. A response repeats its instructions.
        request = {protocol.history_field: request, "instructions": body.get("instructions")}
    history = first_of(request, protocol.history_field, "messages")
    sent = from_protocol(protocol, history) if _are_messages(history) else []
    pairs = zip(response.replies, response.finish_reasons, strict=True)
    return _after_system(request, sent), [{**reply, "finish_reason": reason} for reply, reason in pairs]


def _values(span: Span) -> _Messages:
    """Whatever a function took and returned, as Langfuse and hand-made spans record it."""
    asked, answered = (parsed(span.attributes.get(f"{way}.value")) for way in ("input", "output"))
    asked, answered = (None if value == "__REDACTED__" else value for value in (asked, answered))
    request = as_object(asked) | as_object(as_object(asked).get("kwargs"))
    arguments = request["args"] if isinstance(request.get("args"), list) else []
    history = first_of(request, "messages", "input", "contents", "prompt") or next(iter(arguments), asked)
    if isinstance(history, str):
        history = {"role": "user", "content": history}
    history = [history] if is_message(history) else history
    sent = _from_parts(history) if _are_messages(history) else []
    if answered is None:
        return _after_system(request, sent), []
    written = span.attributes["output.value"]
    reply = _reply_in(answered) or {"content": written if isinstance(written, str) else json_text(written)}
    return _after_system(request, sent), [{**reply, "role": "assistant"}]


def _reply_in(returned: Any) -> Json | None:
    """A message, a choice that holds one, or a list of its pieces. Other JSON is what the model wrote."""
    returned = next(iter(as_objects(as_object(returned).get("candidates"))), returned)
    pieces = returned if isinstance(returned, list) else [returned]
    if not pieces or as_objects(pieces) != pieces:
        return None
    if any(type_of(piece) in (*ITEM_TYPES, "message") and "stop_reason" not in piece for piece in pieces):
        return joined(from_protocol(RESPONSES, pieces))
    if _are_parts(returned):
        pieces = [{"role": "assistant", "content": pieces}]
    first = pieces[0]
    for message in (first, as_object(first.get("message")), as_object(first.get("content"))):
        if role_of(message) == "assistant" or {"content", "tool_calls"} <= message.keys():
            calls = as_objects(parsed(message.get("tool_calls")))
            message = {"finish_reason": first.get("finish_reason"), **message, "role": "assistant"}
            return _from_parts([message | {"tool_calls": list(map(_from_vercel, calls))}])[-1]
    return None


def _are_messages(value: Any) -> TypeGuard[list[Json]]:
    entries = as_objects(value)
    return bool(entries) and entries == value and all("role" in each or "type" in each for each in entries)


def _after_system(request: Json, sent: list[Json]) -> list[Json]:
    system = first_of(request, "system", "instructions")
    wanted = system and sent and sent[0].get("role") != "system"
    return [{"role": "system", "content": system}, *sent] if wanted else sent


def _parts(span: Span) -> _Messages:
    """GenAI's current convention: JSON lists of messages made of typed parts."""
    fields = span.attributes
    system = parsed(fields.get("gen_ai.system_instructions"))
    sent = as_objects(parsed(fields.get("gen_ai.input.messages")))
    if sent and system and sent[0].get("role") != "system":
        sent.insert(0, {"role": "system", "parts" if isinstance(system, list) else "content": system})
    received = as_objects(parsed(fields.get("gen_ai.output.messages")))
    return _from_parts(sent), _from_parts([{**reply, "role": "assistant"} for reply in received])


def _gemini(span: Span) -> _Messages:
    """Google's ADK keeps Gemini's own request and response."""
    request = as_object(parsed(span.attributes.get("gcp.vertex.agent.llm_request")))
    response = as_object(parsed(span.attributes.get("gcp.vertex.agent.llm_response")))
    system = as_object(request.get("config")).get("system_instruction")
    sent = [{"role": "system", "content": system}] if system else []
    reply = as_object(response.get("content"))
    received = [{**reply, "role": "assistant"}] if reply else []
    return _from_parts(sent + as_objects(request.get("contents"))), _from_parts(received)


def _from_parts(messages: list[Json]) -> list[Json]:
    """GenAI's and Gemini's parts, and Bedrock's and Vercel's content, hold calls and results among text."""
    converted = []
    for message in messages:
        parts = as_objects(message.get("parts", message.get("content")))
        if "parts" not in message and not (any(map(_uses_tool, parts)) or _are_texts(parts)):
            converted.append(message)
            continue
        content, calls, results = [], [], []
        for part in map(_from_vercel, parts):
            kind, call, result = type_of(part), first_of(part, *_CALLS), first_of(part, *_RESULTS)
            if kind == "tool_call" or call:
                calls.append(_from_bedrock(as_object(call)) or part)
            elif kind == "tool_call_response" or result:
                result = _from_bedrock(as_object(result)) or part
                returned = result.get("response", result.get("result"))
                results.append({**result, "role": "tool", "content": returned})
            elif has_image([part]):
                content.append(part)
            elif kind in ("text", "") and not part.get("thought"):
                content.append({"type": "text", "text": plain_text(part.get("content", part.get("text")))})
            elif kind not in ("reasoning", "thinking", ""):
                content.append(part)
        converted += results
        if content or calls or not results:
            calls = calls or message.get("tool_calls") or []
            converted.append({**message, "content": content or None, "tool_calls": calls})
    return converted


def _uses_tool(part: Json) -> bool:
    return not part.keys().isdisjoint(("toolCallId", "toolUse", "toolResult"))


def _are_texts(parts: list[Json]) -> bool:
    """Bedrock's, which have no type."""
    return bool(parts) and all(part.keys() in ({"text"}, {"reasoningContent"}) for part in parts)


def _from_bedrock(used: Json) -> Json:
    if "toolUseId" not in used:
        return used
    blocks = as_objects(used.get("content"))
    said = "\n".join(plain_text(first_of(block, "text", "json")) for block in blocks)
    named = {"id": used["toolUseId"], "name": used.get("name"), "arguments": used.get("input")}
    return {**named, "response": said, "is_error": used.get("status") == "error"}


def _numbered(span: Span) -> _Messages:
    """The older `gen_ai.prompt.0.role`, which OpenLLMetry also writes."""
    sent, received = (listed(span.attributes, f"gen_ai.{way}") for way in ("prompt", "completion"))
    return list(map(_with_parts, sent)), [{**reply, "role": "assistant"} for reply in received]


def _with_parts(message: Json) -> Json:
    """Content that has parts is written as JSON, which a user's own words might also be."""
    parts = parsed(message.get("content"))
    return {**message, "content": parts} if _are_parts(parts) else message


def _are_parts(content: Any) -> bool:
    parts = as_objects(content)
    kinds = {type_of(part) for part in parts}
    typed = has_image(parts) or not kinds.isdisjoint(("text", "input_text", "tool_use", "tool_result"))
    return typed or any(map(_uses_tool, parts)) or _are_texts(parts)


def _events(span: Span) -> _Messages:
    """The older convention of an event for each message."""
    sent, received = [], []
    for name, fields in span.events:
        if name in _MESSAGE_EVENTS:
            calls = parsed(fields.get("tool_calls"))
            sent.append(_with_parts({**fields, "role": _MESSAGE_EVENTS[name], "tool_calls": calls}))
        elif name == "gen_ai.choice":
            message = parsed(fields.get("message"))
            reply = message if isinstance(message, dict) else _with_parts({"content": fields.get("message")})
            received.append({**reply, "role": "assistant", "finish_reason": fields.get("finish_reason")})
    return _from_parts(sent), _from_parts(received)


def _openinference(span: Span) -> _Messages:
    def message(entry: Json) -> Json:
        fields = as_object(entry.get("message"))
        parts = [as_object(part.get("message_content")) for part in as_objects(fields.get("contents"))]
        for part in parts:
            image = as_object(part.get("image"))
            part["image"] = as_object(image.get("image")).get("url") or image.get("url")
        calls = [as_object(call.get("tool_call")) for call in as_objects(fields.get("tool_calls"))]
        if name := fields.get("function_call_name"):
            calls.append({"name": name, "arguments": fields.get("function_call_arguments_json")})
        return {**fields, "content": fields.get("content") or parts or None, "tool_calls": calls}

    sent, received = (listed(span.attributes, f"llm.{way}_messages") for way in ("input", "output"))
    replies = [{**message(entry), "role": "assistant"} for entry in received]
    # Unless several choices were asked for, these are the items of one reply.
    choices = as_object(parsed(span.attributes.get("llm.invocation_parameters"))).get("n") not in (None, 1)
    return list(map(message, sent)), replies if choices or len(replies) < 2 else [joined(replies)]


def _vercel(span: Span) -> _Messages:
    """Vercel's AI SDK."""
    fields = span.attributes
    sent = as_objects(parsed(fields.get("ai.prompt.messages")))
    text = first_of(fields, "ai.response.text", "ai.response.object")
    calls = list(map(_from_vercel, as_objects(parsed(fields.get("ai.response.toolCalls")))))
    received = [{"role": "assistant", "content": text, "tool_calls": calls}] if text or calls else []
    return _from_parts(sent), received


def _from_vercel(part: Json) -> Json:
    if "toolCallId" not in part:
        return part
    named = {"id": part["toolCallId"], "name": part.get("toolName")}
    if type_of(part) != "tool-result":
        return {**named, "type": "tool_call", "arguments": first_of(part, "input", "args")}
    output = first_of(part, "output", "result")
    failed = type_of(as_object(output)).startswith("error")
    response = as_object(output).get("value", output) if "output" in part else output
    return {**named, "type": "tool_call_response", "response": response, "is_error": failed}


def listed(attributes: Json, prefix: str) -> list[Json]:
    """The objects that `prefix.0.name`, `prefix.1.name` and so on spell out."""
    if prefix in attributes:
        return [_nested(entry) for entry in as_objects(parsed(attributes[prefix]))]
    below = {name[len(prefix) + 1 :]: v for name, v in attributes.items() if name.startswith(f"{prefix}.")}
    return as_objects(_nested({name: v for name, v in below.items() if name[:1].isdigit()}))


def _nested(flat: Json) -> Any:
    tree: Json = {}
    for name, value in flat.items():
        *path, last = name.split(".", 12)
        node = tree
        for key in path:
            if not isinstance(node.get(key), dict):
                node[key] = {}
            node = node[key]
        node[last] = value
    return _with_lists(tree)


def _with_lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if node and all(key.isascii() and key.isdigit() and len(key) < 9 for key in node):
        return [_with_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _with_lists(value) for key, value in node.items()}
