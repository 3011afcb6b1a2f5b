"""Turns LiteLLM's arguments and results into plain records, without importing LiteLLM."""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from surefoot import jsonio
from surefoot.privacy.credentials import is_secret_name
from surefoot.protocols import Protocol
from surefoot.providers.headers import says_cached
from surefoot.records import Json, Request, Response

# Say where and how a call is made, and are needed to make it again.
ROUTE_OPTIONS = (
    *("api_base", "base_url", "api_version", "custom_llm_provider", "drop_params", "allowed_openai_params"),
    *("aws_region_name", "vertex_location", "vertex_project", "aws_bedrock_runtime_endpoint"),
    *("organization", "data_residency", "region_name", "base_model"),
)
# LiteLLM's controls that its own list of them leaves out, and the common ones in case it is not loaded.
_CONTROLS = re.compile(
    r"(aws|azure|vertex|litellm|mock)_.*|.*(headers|timeout|retries|fallbacks|callbacks?)"
    r"|client|metadata|cache|caching|no-log|extra_query|organization|deployment_id|model_list|shared_session"
)
# By this header, the OpenAI SDK's `with_raw_response` asks its own method for the HTTP response.
RAW_HEADER = "X-Stainless-Raw-Response"
_SHARED_BYTES = 2**15
_parse_cached = lru_cache(512)(jsonio.loads_exactly)


def read_call(protocol: Protocol, arguments: Mapping[str, Any]) -> Request:
    """A snapshot of what goes to the model, since agents keep changing their lists.

    It may share parts with other snapshots, so hand out only copies of it.
    """
    sent = {name: value for name, value in arguments.items() if not is_control(name)}
    if isinstance(sent.get("response_format"), type):
        sent["response_format"] = _schema_format(sent["response_format"])
    if isinstance(sent.get("text_format"), type):
        sent["text"] = {
            "format": {"type": "json_schema", **_schema_format(sent.pop("text_format"))["json_schema"]}
        }
    sent = {name: value for name, value in sent.items() if value is not None}
    try:
        body = {name: _copied(protocol, name, value) for name, value in sent.items()}
    except TypeError:
        body = snapshot({name: value for name, value in sent.items() if is_json(value)})
    return protocol.read_request(body)


def _copied(protocol: Protocol, name: str, value: Any) -> Any:
    """Each call repeats the last one's tools and messages, and parsing those again is most of a copy."""
    if name == protocol.history_field and isinstance(value, list):
        return [_shared(message) for message in value]
    return _shared(value) if name == "tools" else snapshot(value)


def _shared(value: Any) -> Any:
    data = jsonio.dumps(value, _as_json)
    return (_parse_cached if len(data) <= _SHARED_BYTES else jsonio.loads_exactly)(data)


def is_json(value: Any) -> bool:
    """False for what a caller's own function may take beside the request, such as a session."""
    try:
        jsonio.dumps(value, _as_json)
    except TypeError:
        return False
    return True


def is_control(name: str) -> bool:
    """Whether an argument steers LiteLLM, or is a credential, rather than being sent to the model."""
    return _is_control(name, "litellm.types.utils" in sys.modules)


@cache
def _is_control(name: str, litellm_loaded: bool) -> bool:
    reserved = getattr(sys.modules.get("litellm.types.utils"), "all_litellm_params", ())
    return (
        name in reserved or name in ROUTE_OPTIONS or is_secret_name(name) or bool(_CONTROLS.fullmatch(name))
    )


def is_raw(result: Any) -> bool:
    return hasattr(type(result), "parse") and hasattr(result, "http_response")


def read_result(protocol: Protocol, result: Any) -> Response:
    if is_raw(result):
        return protocol.read_response(result.http_response.read())
    return with_hidden(protocol.read_response(plain(result)), result)


def with_hidden(response: Response, result: Any) -> Response:
    """Add what LiteLLM keeps beside a reply: its price, and whether a cache gave it."""
    hidden = hidden_params(result)
    headers = hidden.get("additional_headers") or {}
    response.replayed = bool(hidden.get("cache_hit")) or says_cached(headers.items())
    # LiteLLM reports 0 for some models that it has no price for.
    if response.cost is None and isinstance(cost := hidden.get("response_cost"), int | float) and cost > 0:
        response.cost = float(cost)
    return response


def hidden_params(result: Any) -> Mapping[str, Any]:
    hidden = getattr(result, "_hidden_params", None)
    return hidden if isinstance(hidden, Mapping) else {}


def plain(result: Any) -> Any:
    """A reply or a chunk as JSON, sharing nothing that the agent could change."""
    if hasattr(result, "model_dump"):
        return result.model_dump(mode="json", warnings=False)
    return snapshot(result)


def snapshot(value: Any) -> Any:
    return jsonio.copy(value, _as_json)


def _as_json(value: Any) -> Any:
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(mode="json", exclude_none=True, warnings=False)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    # Reading an iterator would use it up, and a stand-in would be sent to the model if text is injected.
    raise TypeError(f"{type(value).__name__} is not JSON")


def _schema_format(model: Any) -> Json:
    from litellm.utils import type_to_response_format_param

    converted: Json = type_to_response_format_param(model)
    return converted
