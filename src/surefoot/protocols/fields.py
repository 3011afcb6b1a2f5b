"""The body fields that may be handed to LiteLLM, which takes hundreds of other names as its own controls."""

from surefoot.errors import InputError
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Json
from surefoot.text import shorten

_OPENAI = (
    *("model", "stream", "stream_options", "temperature", "top_p", "top_logprobs", "store", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "service_tier", "safety_identifier", "moderation"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
_ALLOWED = {
    "chat": frozenset(
        (
            *_OPENAI,
            *("messages", "max_tokens", "max_completion_tokens", "n", "seed", "stop", "top_k", "logprobs"),
            *("frequency_penalty", "presence_penalty", "logit_bias", "functions", "function_call"),
            *("response_format", "reasoning_effort", "thinking", "verbosity", "prediction"),
            *("modalities", "audio", "web_search_options"),
        )
    ),
    "responses": frozenset(
        (
            *_OPENAI,
            *("input", "instructions", "max_output_tokens", "max_tool_calls", "text", "reasoning", "include"),
            *("previous_response_id", "background", "prompt", "truncation", "context_management"),
        )
    ),
    "messages": frozenset(
        (
            *("model", "messages", "system", "max_tokens", "stream", "temperature", "top_p", "top_k"),
            *("stop_sequences", "tools", "tool_choice", "thinking", "output_config", "output_format"),
            *("cache_control", "context_management", "container", "mcp_servers", "service_tier", "speed"),
            "inference_geo",
        )
    ),
    "embeddings": frozenset(("model", "input", "dimensions", "encoding_format", "user")),
}
# Clients send it as a matter of course and it changes no reply, but to LiteLLM it is a control.
_LEFT_OUT = "metadata"


def allowed_fields(kind: str, body: Json) -> Json:
    """What may be passed on of a body of that protocol, or of `embeddings`. Raises InputError."""
    for name, value in body.items():
        if name not in _ALLOWED[kind] and name != _LEFT_OUT and value is not None:
            raise InputError(
                f"The field {shorten(name, 80)!r} is not accepted for a model from Surefoot's `models`. "
                "Leave it out, or put it in that entry's `options`."
            )
    for tool in as_objects(body.get("tools")):
        if "litellm" in as_text(tool.get("server_url")).partition("/")[0]:
            raise InputError("A tool's 'server_url' may not name LiteLLM's own MCP gateway.")
    return {name: value for name, value in body.items() if name in _ALLOWED[kind] and value is not None}


def asks_for_usage(body: Json) -> bool:
    """Whether a chat stream ends with its token counts."""
    return bool(as_object(body.get("stream_options")).get("include_usage"))


def with_usage(body: Json) -> Json:
    return body | {"stream_options": as_object(body.get("stream_options")) | {"include_usage": True}}


def without_usage(chunk: Json) -> Json | None:
    """A chat chunk as a client that did not ask for token counts expects it; None if it holds only those."""
    if not chunk.get("usage"):
        return chunk
    choices = as_objects(chunk.get("choices"))
    if any(choice.get("finish_reason") or any(as_object(choice.get("delta")).values()) for choice in choices):
        return {name: value for name, value in chunk.items() if name != "usage"}
    return None
