"""The chat form in which replies and failures of all protocols are recorded."""

from typing import Any

from surefoot import jsonio
from surefoot.privacy.credentials import scrub
from surefoot.protocols.values import arguments_text, as_object, as_text, json_text
from surefoot.records import Json, Response
from surefoot.text import shorten

EMPTY_STREAM = "The stream ended with no reply."
MAX_ERROR_LENGTH = 2_000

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


def openai_error(status: int, message: str) -> Json:
    kinds = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
    kind = "server_error" if status >= 500 else kinds.get(status, "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
