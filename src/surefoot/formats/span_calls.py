"""Reads a model call from a span, in whichever convention its instrumentation used."""

from __future__ import annotations

from typing import Any

from surefoot.files.json_records import parse_json
from surefoot.files.source import Record
from surefoot.formats.base import amount, count
from surefoot.formats.conversations import (
    Conversation,
    chat_replies,
    chat_tools,
    in_chat_form,
    plain_text,
    reply_of,
)
from surefoot.formats.spans import Span, first_of
from surefoot.protocols import replies
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Json, Response, Step, Usage

_GENERATING = ("chat", "generate_content", "text_completion", "completion", "acompletion")
_DELEGATING = ("execute_tool", "invoke_agent", "agent_run")
_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "frequency_penalty", "presence_penalty", "seed")
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# The names of the input's count, the output's, and the cached input's.
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        "llm.token_count.prompt_details.cache_read",
    ),
)
_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_COSTS = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")

_Messages = tuple[list[Any], list[Any]]  # what was sent, and what came back


def is_model_call(span: Span) -> bool:
    fields = span.attributes
    if kind := as_text(fields.get("openinference.span.kind")):
        return kind.upper() == "LLM"
    if operation := fields.get("gen_ai.operation.name") or fields.get("llm.request.type"):
        return operation in _GENERATING
    named = any(name in fields for name in (*_MODELS, "gen_ai.input.messages", "gen_ai.prompt.0.content"))
    return named and not delegates(span) and "embed" not in span.name.lower()


def delegates(span: Span) -> bool:
    """Whether model calls below this span are a tool's or another agent's own."""
    fields = span.attributes
    return (
        as_text(fields.get("openinference.span.kind")).upper() in ("TOOL", "AGENT")
        or fields.get("gen_ai.operation.name") in _DELEGATING
        or span.name.startswith(_DELEGATING)
    )


def usage_of(span: Span) -> Usage | None:
    sent, received, cached = (_parsed(first_of(span.attributes, *names)) for names in _TOKENS)
    if sent is None and received is None:
        return None
    return Usage(count(sent), count(received), count(cached))


def step_of(span: Span) -> Step:
    fields = span.attributes
    for name, event in span.events:
        if name == "gen_ai.client.inference.operation.details":
            fields |= event
    sent: list[Any] = []
    received: list[Any] = []
    for convention in _CONVENTIONS:
        if not (sent and received):
            theirs = convention(span)
            sent, received = sent or theirs[0], received or theirs[1]
    body = as_object(_parsed(fields.get("input.value")))
    params = {name: _parsed(fields.get(f"gen_ai.request.{name}")) for name in _PARAMS}
    params["stop"] = _parsed(fields.get("gen_ai.request.stop_sequences"))
    params |= body | as_object(_parsed(fields.get("llm.invocation_parameters")))
    model = as_text(params.get("model")) or as_text(first_of(fields, *_MODELS))
    request = Conversation(in_chat_form(sent)).request(model, chat_tools(_tools(span, params)), params)
    stated = _parsed(fields.get("gen_ai.response.finish_reasons") or fields.get("llm.finish_reason"))
    stated = stated[0] if isinstance(stated, list) and stated else stated
    reasons = [replies.finish_reason(as_object(reply).get("finish_reason") or stated) for reply in received]
    response = Response(
        status="error" if span.error else "ok" if received else "incomplete",
        replies=[reply_of(in_chat_form([reply])[0]) for reply in received],
        finish_reasons=["tool_calls" if reason == "tool_call" else reason for reason in reasons],
        usage=usage_of(span),
        cost=amount(_parsed(first_of(fields, *_COSTS))),
        id=as_text(fields.get("gen_ai.response.id")) or None,
        error=span.error,
    )
    return Step("", request, response, id=span.id, started_at=span.start)


def _parts(span: Span) -> _Messages:
    """GenAI's current convention: JSON lists of messages made of typed parts."""
    fields = span.attributes
    system = _parsed(fields.get("gen_ai.system_instructions"))
    sent = as_objects(_parsed(fields.get("gen_ai.input.messages")))
    if sent and system and sent[0].get("role") != "system":
        sent.insert(0, {"role": "system", "parts" if isinstance(system, list) else "content": system})
    received = as_objects(_parsed(fields.get("gen_ai.output.messages")))
    return _from_parts(sent), _from_parts([{**reply, "role": "assistant"} for reply in received])


def _gemini(span: Span) -> _Messages:
    """Google's ADK keeps Gemini's own request and response."""
    request = as_object(_parsed(span.attributes.get("gcp.vertex.agent.llm_request")))
    response = as_object(_parsed(span.attributes.get("gcp.vertex.agent.llm_response")))
    system = as_object(request.get("config")).get("system_instruction")
    sent = [{"role": "system", "content": system}] if system else []
    reply = as_object(response.get("content"))
    received = [{**reply, "role": "assistant"}] if reply else []
    return _from_parts(sent + as_objects(request.get("contents"))), _from_parts(received)


def _from_parts(messages: list[Json]) -> list[Json]:
    converted = []
    for message in messages:
        if "parts" not in message:
            converted.append(message)
            continue
        content, calls, results = [], [], []
        for part in as_objects(message["parts"]):
            kind = type_of(part)
            if kind == "tool_call" or part.get("function_call"):
                calls.append(as_object(part.get("function_call")) or part)
            elif kind == "tool_call_response" or part.get("function_response"):
                result = as_object(part.get("function_response")) or part
                returned = result.get("response", result.get("result"))
                results.append({**result, "role": "tool", "content": returned})
            elif kind in ("text", "") and not part.get("thought"):
                content.append({"type": "text", "text": plain_text(part.get("content", part.get("text")))})
            elif kind not in ("reasoning", "thinking", ""):
                content.append(part)
        converted += results
        if content or calls or not results:
            converted.append({**message, "content": content or None, "tool_calls": calls})
    return converted


def _numbered(span: Span) -> _Messages:
    """The older `gen_ai.prompt.0.role`, which OpenLLMetry also writes."""
    received = _listed(span.attributes, "gen_ai.completion")
    return _listed(span.attributes, "gen_ai.prompt"), [{**reply, "role": "assistant"} for reply in received]


def _events(span: Span) -> _Messages:
    """The older convention of an event for each message."""
    sent, received = [], []
    for name, fields in span.events:
        if name in _MESSAGE_EVENTS:
            calls = _parsed(fields.get("tool_calls"))
            sent.append({**fields, "role": _MESSAGE_EVENTS[name], "tool_calls": calls})
        elif name == "gen_ai.choice":
            message = _parsed(fields.get("message"))
            reply = message if isinstance(message, dict) else {"content": message}
            received.append({**reply, "role": "assistant", "finish_reason": fields.get("finish_reason")})
    return sent, received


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

    sent, received = (_listed(span.attributes, f"llm.{way}_messages") for way in ("input", "output"))
    return list(map(message, sent)), [{**message(entry), "role": "assistant"} for entry in received]


def _bodies(span: Span) -> _Messages:
    """OpenInference's copy of the chat request and response, which no limit on attributes has thinned."""
    request = as_object(_parsed(span.attributes.get("input.value")))
    received = chat_replies(_parsed(span.attributes.get("output.value")))
    sent = as_objects(request.get("messages"))
    return sent if received and all("role" in message for message in sent) else [], received


_CONVENTIONS = (_bodies, _parts, _openinference, _numbered, _events, _gemini)


def _tools(span: Span, params: Json) -> list[Json]:
    fields = span.attributes
    schemas = (as_object(entry.get("tool")).get("json_schema") for entry in _listed(fields, "llm.tools"))
    functions = _listed(fields, "llm.request.functions")
    return (
        as_objects(_parsed(fields.get("gen_ai.tool.definitions")))
        or as_objects(params.get("tools"))
        or as_objects([_parsed(schema) for schema in schemas])
        or [{**function, "parameters": _parsed(function.get("parameters"))} for function in functions]
    )


def _listed(attributes: Json, prefix: str) -> list[Json]:
    """The objects that `prefix.0.name`, `prefix.1.name` and so on spell out."""
    if prefix in attributes:
        return [_nested(entry) for entry in as_objects(_parsed(attributes[prefix]))]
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


def _parsed(value: Any) -> Any:
    """Attributes cannot nest, so they hold JSON as text."""
    if not isinstance(value, str):
        return value
    record = parse_json(value, Record("", None))
    return value if record.problem else record.value
