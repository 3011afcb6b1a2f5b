"""The chat form in which replies and failures of all protocols are recorded."""

from collections.abc import Callable
from typing import Any

from surefoot import jsonio
from surefoot.privacy.credentials import scrub
from surefoot.protocols.content import Call, Turn, text_of
from surefoot.protocols.values import (
    arguments_text,
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
    canonical_arguments,
    json_text,
)
from surefoot.records import Json, Response, Usage
from surefoot.text import shorten

EMPTY_STREAM = "The stream ended with no reply."
MAX_ERROR_LENGTH = 2_000

# LiteLLM lists the tools that Anthropic ran among the calls that the client is to run.
_SERVER_CALL_PREFIX = "srvtoolu_"
_FINISH_REASONS = {
    "end_turn": "stop",
    "eos": "stop",
    "stop_sequence": "stop",
    "max_output_tokens": "length",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "model_length": "length",
    "function_call": "tool_calls",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
    "safety": "content_filter",
}


def reply(text: str, **extras: Any) -> Json:
    """An assistant message with only those extras that hold something."""
    return {"role": "assistant", "content": text or None, **{k: v for k, v in extras.items() if v}}


def function_call(call_id: Any, name: Any, arguments: Any) -> Json:
    function = {"name": as_text(name), "arguments": arguments_text(arguments)}
    return {"id": as_text(call_id), "type": "function", "function": function}


def custom_call(call_id: Any, name: Any, text: Any) -> Json:
    custom = {"name": as_text(name), "input": arguments_text(text)}
    return {"id": as_text(call_id), "type": "custom", "custom": custom}


def tool_calls(message: Json) -> list[Json]:
    """The calls that a message asks the client to run, the older `function_call` included."""
    calls = [_call(call) for call in as_objects(message.get("tool_calls"))]
    if not calls and (function := as_object(message.get("function_call"))):
        return [_call({"function": function})]
    return [call for call in calls if not call["id"].startswith(_SERVER_CALL_PREFIX)]


def provider_calls(message: Json) -> list[Json]:
    """The calls that the provider ran itself. They are shown to people, and are no part of a decision."""
    listed = [_call(call) for call in as_objects(message.get("tool_calls"))]
    ran = [call for call in listed if call["id"].startswith(_SERVER_CALL_PREFIX)]
    return [*map(_call, as_objects(message.get("provider_calls"))), *ran]


def refusal(message: Json) -> str:
    moved = as_object(message.get("provider_specific_fields"))  # where LiteLLM keeps it
    return as_text(message.get("refusal")) or as_text(moved.get("refusal"))


def _call(call: Json) -> Json:
    if custom := as_object(call.get("custom")):
        compact = custom_call(call.get("id"), custom.get("name"), custom.get("input"))
    else:
        function = as_object(call.get("function"))
        compact = function_call(call.get("id"), function.get("name"), function.get("arguments"))
    if signature := as_object(call.get("extra_content")):  # Gemini's
        compact["extra_content"] = signature
    return compact


def assistant_turn(message: Json) -> Turn:
    """The turn of an assistant message in chat form, which all protocols reduce theirs to."""
    calls = tuple(map(as_call, tool_calls(message)))
    return Turn("assistant", text_of(message.get("content"), "") + refusal(message), calls)


def as_call(call: Json) -> Call:
    fields = call[call["type"]]
    return Call(
        call["id"], fields["name"], canonical_arguments(fields.get("arguments") or fields.get("input"))
    )


def begin_response(body: Json, read_usage: Callable[[Json], Usage | None]) -> Response:
    """A record with the body's id, token counts and cost, and no reply yet."""
    usage = as_object(body.get("usage"))
    cost = as_amount(usage.get("cost"))
    response = Response(usage=read_usage(usage), cost=cost, id=as_text(body.get("id")) or None)
    details = as_object(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    response.model = as_text(body.get("model"))
    response.cache_writes = as_count(
        usage.get("cache_creation_input_tokens") or details.get("cache_write_tokens")
    )
    return response


def finish_reason(reason: Any) -> str | None:
    word = as_text(reason).lower()
    return _FINISH_REASONS.get(word, word) or None


def parsed(body: Any) -> Any:
    """The body as JSON where it is JSON text, and otherwise as it is."""
    if not isinstance(body, bytes | str):
        return body
    try:
        return jsonio.loads(body)
    except ValueError:
        return body.decode(errors="replace") if isinstance(body, bytes) else body


def holds_error(body: Json) -> bool:
    return bool(body.get("error")) or "error" in (body.get("type"), body.get("object"))


def error_text(body: Any) -> str:
    """The message in an error of any shape, on one line and with no key in it."""
    if isinstance(body, list) and body:  # Gemini wraps its errors in a list
        body = body[0]
    error = as_object(body).get("error") or body
    fields = as_object(error)
    message = as_text(error) or as_text(fields.get("message")) or as_text(fields.get("detail"))
    message = message or (json_text(error) if error else "")
    # OpenRouter's own message says only that the provider failed.
    if cause := as_text(as_object(fields.get("metadata")).get("raw")):
        message = f"{message}: {cause}"
    return scrub(shorten(message, MAX_ERROR_LENGTH)) or "no reason was given"


def failure(body: Any, status: int) -> Response:
    """The record of a body that holds no reply."""
    if not 200 <= status < 300:
        return Response("error", error=f"HTTP {status}: {error_text(body)}")
    first = body[0] if isinstance(body, list) and body else body
    if holds_error(as_object(first)):
        return Response("error", error=error_text(body))
    return Response("error", error="The response holds no reply.")
