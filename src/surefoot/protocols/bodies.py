"""What request bodies of all protocols have in common."""

import re
from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import repeat
from typing import Any

from surefoot.errors import InputError
from surefoot.protocols.content import SYSTEM_ROLES
from surefoot.protocols.values import as_object
from surefoot.records import Injection, Json, Request
from surefoot.text import shorten

# The fields that OpenAI's two protocols share.
OPENAI_FIELDS = (
    *("model", "stream", "stream_options", "temperature", "top_p", "top_logprobs", "store", "user"),
    *("tools", "tool_choice", "parallel_tool_calls", "service_tier", "safety_identifier", "moderation"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"),
)
NO_TOKENS = "it asks for no tokens, only to warm a cache"

_SEARCH_MODEL = re.compile(r"-search(?:-|$)|deep-research|:online\b|(?:^|/)(?:sonar|compound)(?:[-:]|$)")
SEEDS = ("seed", "random_seed")
_NOT_FOR_SAMPLING = ("stream", "stream_options", "n", *SEEDS)


def split_body(protocol: str, body: Any, system_field: str | None = None) -> Request:
    """Take out the model, the tools and the system field. A null stays a parameter, to be sent again."""
    if not isinstance(body, dict):
        raise InputError("The request body must be a JSON object.")
    params = dict(body)
    model = params.get("model")
    if model is not None and not isinstance(model, str):
        raise InputError("'model' must be a string.")
    if model:
        del params["model"]
    tools = None if params.get("tools") is None else object_list(params.pop("tools"), "tools")
    system = params.pop(system_field) if params.get(system_field) is not None else None
    return Request(protocol, model or "", system, tools=tools, params=params)


def object_list(value: Any, name: str) -> list[Json]:
    if not isinstance(value, list | tuple):
        raise InputError(f"{name!r} must be a list of objects.")
    if not all(map(isinstance, value, repeat(dict))):
        index = next(index for index, item in enumerate(value) if not isinstance(item, dict))
        raise InputError(f"'{name}[{index}]' must be an object.")
    return list(value)


def leading_system(messages: list[Json]) -> int:
    """How many system and developer messages open the list."""
    count = 0
    while count < len(messages) and messages[count].get("role") in SYSTEM_ROLES:
        count += 1
    return count


def injectable(request: Request, injections: Iterable[Injection]) -> list[Injection]:
    """Leave out blank text, which Anthropic refuses, and text for a message that is not there."""
    return [
        injection
        for injection in injections
        if injection.text.strip()
        and (injection.after is None or 0 <= injection.after < len(request.messages))
    ]


def join_body(request: Request, **parts: Any) -> Json:
    """The reverse of `split_body`, with the protocol's own parts. Those that are None are left out."""
    body = dict(request.params)
    if request.model:
        body["model"] = request.model
    for name, part in parts.items():
        if part is not None:
            body[name] = part
    if request.tools is not None:
        body["tools"] = request.tools
    return body


def sent_params(request: Request) -> Json:
    """The parameters that reach the provider: SDKs merge `extra_body` into the body."""
    extra = as_object(request.params.get("extra_body"))
    return {**request.params, **extra} if extra else request.params


def all_tools(request: Request) -> list[Any]:
    extra = sent_params(request).get("tools")
    return [*(request.tools or ()), *(extra if isinstance(extra, list) else ())]


def provider_tool(kind: str) -> str:
    return f"the provider may run its {shorten(kind, 60) or 'unnamed'} tool"


def provider_state(request: Request, features: Iterable[str]) -> str | None:
    """Why not to probe, if one of these parameters is switched on. An empty object switches one on."""
    params = sent_params(request)
    for name in features:
        if params.get(name) not in (None, False, "", []):
            return f"its {name!r} acts or keeps state at the provider"
    return None


def provider_search(request: Request) -> str | None:
    params = sent_params(request)
    names = f"{request.model} {params.get('model')} {params.get('models')}".lower()  # with any fallbacks
    if params.get("preset") or "@preset/" in names:
        return "its preset may add tools that the provider runs"
    searches = any(map(_SEARCH_MODEL.search, re.findall(r"[\w:/.@-]+", names)))
    return "the model runs searches at the provider" if searches else None


def limit_renamed(request: Request, refusal: str) -> Request | None:
    """Where the refusal is a reasoning model's, which takes its limit under another name."""
    if "max_tokens" not in request.params or "max_completion_tokens" not in refusal:
        return None
    limit = {"max_completion_tokens": request.params["max_tokens"]}
    return replace(request, params=without(request.params, ["max_tokens"]) | limit)


def for_one_sample(request: Request, *, drop: Iterable[str] = (), **changes: Any) -> Request:
    """The request without what streams, seeds or multiplies its reply, and with `changes`."""
    return replace(request, params=without(request.params, {*_NOT_FOR_SAMPLING, *drop, *changes}) | changes)


def without(params: Json, dropped: Container[str]) -> Json:
    kept = {name: value for name, value in params.items() if name not in dropped}
    if extra := as_object(kept.get("extra_body")):
        kept["extra_body"] = without(extra, dropped)
    return kept
