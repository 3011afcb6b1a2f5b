"""The output items of OpenAI's Responses, in chat form."""

from surefoot.protocols import chat_reply, replies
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

# Built-in tools that the client runs, and the fields that may say what it is to do.
_ACTIONS = {
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
    "local_shell_call": ("action",),
    "shell_call": ("action",),
    "tool_search_call": ("arguments",),
}


def read_response(body: Json) -> Response:
    usage = as_object(body.get("usage"))
    response = Response(
        usage=_usage(usage), cost=as_amount(usage.get("cost")), id=as_text(body.get("id")) or None
    )
    output = as_objects(body.get("output"))
    reply, state, reason = reply_of(output), body.get("status"), None
    if state == "failed" or body.get("error"):
        response.status, response.error = "error", replies.error_text(body.get("error"))
    elif state in ("queued", "in_progress", "cancelled"):
        response.status = "incomplete"
    elif state == "incomplete":  # the provider ended the reply, as chat's `length` does
        reason = replies.finish_reason(as_object(body.get("incomplete_details")).get("reason")) or "length"
    else:
        reason = "tool_calls" if "tool_calls" in reply else "stop"
    if output or response.status == "ok":
        response.replies, response.finish_reasons = [reply], [reason]
    return response


def reply_of(items: list[Json]) -> Json:
    texts: list[str] = []
    refusals: list[str] = []
    calls, reasoning = [], []
    for item in items:
        kind = type_of(item)
        if kind in ("message", ""):
            content = item.get("content")
            for part in content if isinstance(content, list) else [content]:
                refused = type_of(as_object(part)) == "refusal"
                (refusals if refused else texts).append(text_of([part]))
        elif kind == "reasoning":
            reasoning.append({name: value for name, value in item.items() if value})
        elif call := _client_call(item):
            calls.append(call)
    return replies.reply(
        "".join(texts), tool_calls=calls, refusal="".join(refusals), reasoning_items=reasoning
    )


def _client_call(item: Json) -> Json | None:
    kind, call_id = type_of(item), item.get("call_id")
    name = ".".join(filter(None, (as_text(item.get("namespace")), as_text(item.get("name")))))
    if kind == "function_call":
        return replies.function_call(call_id, name, item.get("arguments"))
    if kind == "custom_tool_call":
        return replies.custom_call(call_id, name, item.get("input"))
    hosted = type_of(as_object(item.get("environment"))).startswith("container")
    if kind not in _ACTIONS or hosted or item.get("execution") == "server":
        return None
    # SDKs add or drop null fields when they send an item back.
    action = next(filter(None, map(item.get, _ACTIONS[kind])), None)
    if isinstance(action, list):
        action = {"actions": [without_nulls(step) for step in as_objects(action)]}
    return replies.function_call(call_id, kind.removesuffix("_call"), without_nulls(as_object(action)))


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None and usage.get("output_tokens") is None:
        return chat_reply.read_usage(usage)  # LiteLLM rewrites a stream's last event in chat's words
    cached = as_object(usage.get("input_tokens_details")).get("cached_tokens")
    return Usage(as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens")), as_count(cached))
