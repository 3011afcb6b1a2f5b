"""Reads a model call from a span, in whichever convention its instrumentation used."""

from __future__ import annotations

from surefoot.formats.base import amount, count, elapsed, first_of, parsed
from surefoot.formats.conversations import Conversation, chat_tools, in_chat_form, reply_of, response_of
from surefoot.formats.span_messages import listed, messages_of
from surefoot.formats.spans import Span
from surefoot.protocols import replies
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Json, Response, Step, Usage

_OPERATIONS = (
    *("completion", "text_completion", "responses", "anthropic_messages"),
    *("generate_content", "generate_content_stream"),
)
# The conventions' names for a call that asks for a reply, and LiteLLM's, with an "a" for an async one.
GENERATING = ("chat", *_OPERATIONS, *(f"a{name}" for name in _OPERATIONS))
_DELEGATING = ("execute_tool", "invoke_agent", "agent_run")
_PARAMS = ("temperature", "top_p", "top_k", "max_tokens", "frequency_penalty", "presence_penalty", "seed")
# The names of the input's count, the output's, and the cached input's.
_TOKENS = (
    ("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens", "llm.token_count.prompt"),
    ("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens", "llm.token_count.completion"),
    (
        *("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        *("llm.token_count.prompt_details.cache_read", "ai.usage.cachedInputTokens"),
    ),
)
_MODELS = ("gen_ai.request.model", "llm.model_name", "gen_ai.response.model")
_COSTS = ("gen_ai.usage.cost", "llm.cost.total", "operation.cost")


def is_model_call(span: Span) -> bool:
    fields = span.attributes
    if fields.get("logfire.span_type") == "pending_span":  # a copy that is sent as the call begins
        return False
    if kind := as_text(fields.get("openinference.span.kind")):
        return kind.upper() == "LLM"
    if operation := fields.get("gen_ai.operation.name") or fields.get("llm.request.type"):
        return operation in GENERATING
    named = any(name in fields for name in (*_MODELS, "gen_ai.input.messages", "gen_ai.prompt.0.content"))
    return named and not delegates(span) and "embed" not in span.name.lower()


def delegates(span: Span) -> bool:
    """Whether model calls below this span are a tool's or another agent's own."""
    fields = span.attributes
    return (
        as_text(fields.get("openinference.span.kind")).upper() in ("TOOL", "AGENT")
        or fields.get("gen_ai.operation.name") in _DELEGATING
        or span.name.startswith((*_DELEGATING, "ai.toolCall"))
    )


def _usage(span: Span) -> Usage | None:
    sent, received, cached = (parsed(first_of(span.attributes, *names)) for names in _TOKENS)
    if sent is None and received is None:
        return None
    return Usage(count(sent), count(received), count(cached))


def step_of(span: Span) -> Step:
    fields = span.attributes
    for name, event in span.events:
        if name == "gen_ai.client.inference.operation.details":
            fields |= event
    sent, received = messages_of(span)
    whole = response_of(parsed(fields.get("output.value"))) or Response()
    body = as_object(parsed(fields.get("input.value")))
    params = {name: parsed(fields.get(f"gen_ai.request.{name}")) for name in _PARAMS}
    params["stop"] = parsed(fields.get("gen_ai.request.stop_sequences"))
    params |= body | as_object(parsed(fields.get("llm.invocation_parameters")))
    model = as_text(params.get("model")) or as_text(first_of(fields, *_MODELS))
    request = Conversation(in_chat_form(sent)).request(model, chat_tools(_tools(span, params)), params)
    stated = parsed(fields.get("gen_ai.response.finish_reasons") or fields.get("llm.finish_reason"))
    stated = stated[0] if isinstance(stated, list) and stated else stated
    reasons = [replies.finish_reason(as_object(reply).get("finish_reason") or stated) for reply in received]
    cost = amount(parsed(first_of(fields, *_COSTS)))
    response = Response(
        # Without its request, a call cannot be replayed.
        status="error" if span.error else "ok" if received and sent else "incomplete",
        replies=[reply_of(in_chat_form([reply])[0]) for reply in received],
        finish_reasons=[
            "tool_calls" if reason in ("tool_call", "tool-calls") else reason for reason in reasons
        ],
        # Langfuse estimates the counts that a span lacks, so the provider's own come first.
        usage=whole.usage if whole.usage and whole.usage.output else _usage(span) or whole.usage,
        cost=whole.cost if cost is None else cost,
        id=as_text(fields.get("gen_ai.response.id")) or whole.id,
        error=span.error,
        replayed=fields.get("cache_hit") is True,
    )
    return Step("", request, response, f"{span.trace}-{span.id}", span.start, elapsed(span.start, span.end))


def _tools(span: Span, params: Json) -> list[Json]:
    fields = span.attributes
    schemas = (as_object(entry.get("tool")).get("json_schema") for entry in listed(fields, "llm.tools"))
    functions = listed(fields, "llm.request.functions")
    stated = parsed(first_of(fields, "gen_ai.tool.definitions", "ai.prompt.tools"))
    return (
        as_objects(list(map(parsed, stated)) if isinstance(stated, list) else None)
        or as_objects(params.get("tools"))
        or as_objects([parsed(schema) or None for schema in schemas])
        or [{**function, "parameters": parsed(function.get("parameters"))} for function in functions]
    )
