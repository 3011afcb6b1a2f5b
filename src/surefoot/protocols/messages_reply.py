"""The content blocks of Anthropic's Messages, in chat form."""

from typing import Any

from surefoot.protocols import replies
from surefoot.protocols.content import text_of
from surefoot.protocols.values import (
    as_amount,
    as_count,
    as_object,
    as_objects,
    as_text,
    type_of,
    without_nulls,
)
from surefoot.records import Json, Response, Usage


def read_message(body: Json) -> Response:
    usage = as_object(body.get("usage"))
    return Response(
        replies=[reply_of(body.get("content"))],
        finish_reasons=[replies.finish_reason(body.get("stop_reason"))],
        usage=_usage(usage),
        cost=as_amount(usage.get("cost")),
        id=as_text(body.get("id")) or None,
    )


def reply_of(content: Any) -> Json:
    calls, thinking = [], []
    for block in as_objects(content):
        kind = type_of(block)
        if kind == "tool_use":
            calls.append(replies.function_call(block.get("id"), block.get("name"), block.get("input") or {}))
        elif kind in ("thinking", "redacted_thinking"):
            thinking.append(without_nulls(block))
    return replies.reply(text_of(content, ""), tool_calls=calls, thinking_blocks=thinking)


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None and usage.get("output_tokens") is None:
        return None
    cached = as_count(usage.get("cache_read_input_tokens"))
    # Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    uncached = as_count(usage.get("input_tokens")) + as_count(usage.get("cache_creation_input_tokens"))
    return Usage(uncached + cached, as_count(usage.get("output_tokens")), cached)
