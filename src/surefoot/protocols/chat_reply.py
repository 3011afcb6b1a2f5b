"""Replies of OpenAI's chat completions, as providers send them and as LiteLLM dumps them."""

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

# LiteLLM lists the tools that Anthropic ran among the calls that the client is to run.
_SERVER_CALL_PREFIX = "srvtoolu_"


def read_completion(body: Json) -> Response:
    usage = as_object(body.get("usage"))
    response = Response(
        usage=read_usage(usage), cost=as_amount(usage.get("cost")), id=as_text(body.get("id")) or None
    )
    for choice in as_objects(body.get("choices")):
        response.replies.append(_reply(as_object(choice.get("message"))))
        response.finish_reasons.append(replies.finish_reason(choice.get("finish_reason")))
        if choice.get("error") or response.finish_reasons[-1] == "error":
            response.error = replies.error_text(choice.get("error"))
    if replies.holds_error(body):
        response.error = replies.error_text(body)
    if response.error:
        response.status = "error"
    return response


def tool_calls(message: Json) -> list[Json]:
    """The calls that a message asks the client to run, the older `function_call` included."""
    calls = [_call(call) for call in as_objects(message.get("tool_calls"))]
    if not calls and (function := as_object(message.get("function_call"))):
        return [_call({"function": function})]
    return [call for call in calls if not call["id"].startswith(_SERVER_CALL_PREFIX)]


def refusal(message: Json) -> str:
    moved = as_object(message.get("provider_specific_fields"))  # where LiteLLM keeps it
    return as_text(message.get("refusal")) or as_text(moved.get("refusal"))


def reasoning(message: Json) -> str:
    if text := as_text(message.get("reasoning_content")) or as_text(message.get("reasoning")):
        return text
    # Mistral sends its reasoning as parts of the content.
    parts = as_objects(message.get("content"))
    return "".join(text_of(part.get("thinking"), "") for part in parts if type_of(part) == "thinking")


def _call(call: Json) -> Json:
    if custom := as_object(call.get("custom")):
        compact = replies.custom_call(call.get("id"), custom.get("name"), custom.get("input"))
    else:
        function = as_object(call.get("function"))
        compact = replies.function_call(call.get("id"), function.get("name"), function.get("arguments"))
    if signature := as_object(call.get("extra_content")):  # Gemini's
        compact["extra_content"] = signature
    return compact


def _reply(message: Json) -> Json:
    audio = as_object(message.get("audio"))
    return replies.reply(
        text_of(message.get("content"), ""),
        tool_calls=tool_calls(message),
        refusal=refusal(message),
        reasoning_content=reasoning(message),
        reasoning_details=_compact(message.get("reasoning_details")),
        reasoning_items=_compact(message.get("reasoning_items")),
        thinking_blocks=_compact(message.get("thinking_blocks")),
        annotations=_compact(message.get("annotations")),
        extra_content=as_object(message.get("extra_content")),
        audio={name: audio[name] for name in ("id", "transcript") if audio.get(name)},
    )


def _compact(items: Any) -> list[Json]:
    return [without_nulls(item) for item in as_objects(items)]


def read_usage(usage: Json) -> Usage | None:
    if usage.get("prompt_tokens") is None and usage.get("completion_tokens") is None:
        return None
    cached = (
        as_object(usage.get("prompt_tokens_details")).get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cache_read_input_tokens")
    )
    return Usage(
        as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens")), as_count(cached)
    )
