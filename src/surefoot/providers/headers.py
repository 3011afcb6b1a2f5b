"""The headers that are recorded with a step, and those with which it is sampled again."""

import uuid
from collections.abc import Collection, Iterable, Mapping
from typing import Any

_CHANGE_REPLY = ("anthropic-beta", "anthropic-version", "openai-beta")
# Each with the value that keeps a conversation out of a gateway's logs.
_PRIVACY = {
    "cf-aig-collect-log": "false",
    "cf-aig-collect-log-payload": "false",
    "helicone-omit-request": "true",
    "helicone-omit-response": "true",
    "x-litellm-enable-message-redaction": "true",
    "x-portkey-debug": "false",
}
# Say whose terms of retention apply, and which provider a gateway calls.
_ACCOUNT = ("openai-organization", "openai-project", "x-portkey-provider", "helicone-target-url")
_RECORDED = frozenset((*_CHANGE_REPLY, *_PRIVACY, *_ACCOUNT))
# OpenRouter heeds only its own, and a preset can switch its cache on.
UNCACHED = {"cache-control": "no-cache, no-store", "x-openrouter-cache": "false"}
# By these, common gateways say that their cache answered.
_CACHE_STATUS = ("x-cache", "cf-aig-cache-status", "helicone-cache", "x-portkey-cache-status")
_CACHE_HEADERS = frozenset((*_CACHE_STATUS, "x-openrouter-cache-status"))


def recorded_headers(pairs: Iterable[tuple[str, Any]], *, accounts: bool = True) -> dict[str, str]:
    kept: dict[str, str] = {}
    for given, value in pairs:
        name = given.lower()
        if name in _RECORDED and isinstance(value, str) and (accounts or name not in _ACCOUNT):
            kept[name] = f"{kept[name]},{value}" if name in kept and name.endswith("-beta") else value
    return kept


def private_headers(headers: Mapping[str, str], *, accounts: bool = True) -> dict[str, str]:
    """Those that bear on who may keep a conversation."""
    return {
        name: value
        for name, value in headers.items()
        if _PRIVACY.get(name) == value.lower() or (accounts and name in _ACCOUNT)
    }


def for_fresh_sample(headers: Mapping[str, Any], defaults: Collection[str] = ()) -> dict[str, Any]:
    """`headers`, with what overrules any cache or idempotency key in them or in a client's `defaults`."""
    fresh = {name: value for name, value in headers.items() if "idempotency" not in name.lower()}
    fresh |= {name: str(uuid.uuid4()) for name in defaults if "idempotency" in name.lower()}
    spelt = {name.lower(): name for name in (*defaults, *headers)}  # clients merge headers by exact name
    return fresh | {spelt.get(name, name): value for name, value in UNCACHED.items()}


def says_cached(pairs: Iterable[tuple[str, Any]]) -> bool:
    """LiteLLM puts a prefix on the provider's headers."""
    names = ((name.lower().removeprefix("llm_provider-"), value) for name, value in pairs)
    return any(name in _CACHE_HEADERS and "hit" in str(value).lower() for name, value in names)
