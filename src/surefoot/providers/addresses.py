"""Where a call goes, and which key is meant for that address."""

import os
import re
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from surefoot.config import Settings
from surefoot.privacy.credentials import scrub
from surefoot.records import Json

# Merely naming one of these to LiteLLM can start an interactive login.
LOGIN_PROVIDERS = ("github_copilot", "chatgpt")
_USUAL = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "openrouter": "https://openrouter.ai/api/v1",
}
_FOLLOW_GLOBAL_BASE = (*_USUAL, "azure", "ollama")
_SAME_VARIABLES = {"ollama_chat": "ollama", "cohere_chat": "cohere", "text-completion-openai": "openai"}
_ADDRESS_VARIABLE = re.compile(r"(\w+)_(?:BASE_URL|API_BASE|ENDPOINT)")
_AZURE_ROOT = re.compile(r"(\w+://[^/]+)|(.+)/openai(?:/v1)?")
# What else the environment says about where a call goes: for each provider, an option and its variables.
_PLACING: dict[str, dict[str, tuple[str, ...]]] = {
    "azure": {"api_version": ("AZURE_API_VERSION",)},
    "bedrock": {"aws_region_name": ("AWS_REGION_NAME", "AWS_REGION")},
    "vertex_ai": {"vertex_project": ("VERTEXAI_PROJECT",), "vertex_location": ("VERTEXAI_LOCATION",)},
}


@lru_cache(maxsize=64)
def plain_address(url: str) -> str:
    """Without the login and the query, which may hold credentials."""
    parts = urlsplit(url)
    return scrub(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/"))


def given_address(arguments: Json) -> str | None:
    address = arguments.get("base_url") or arguments.get("api_base")
    return plain_address(str(address)) if address else None


def litellm_destination(litellm: Any, arguments: Json) -> str | None:
    """The base URL that LiteLLM would call now or, for its usual one, the provider's name. None if unclear.

    A reply cannot tell: it names api.openai.com even where a variable sent the call elsewhere.
    """
    if address := given_address(arguments):
        return address
    provider, address = _provider(litellm, arguments)
    if provider is None:
        return None
    if litellm.api_base and (not address or provider == "ollama"):
        return plain_address(litellm.api_base) if provider in _FOLLOW_GLOBAL_BASE else None
    address = address or _address_variable(provider)
    return plain_address(address) if address else _USUAL.get(provider, provider)


def provider_name(litellm: Any, arguments: Json) -> str | None:
    return _provider(litellm, arguments)[0]


@lru_cache(maxsize=256)
def upstream_base(upstream: str, azure_path: str | None) -> str:
    """Where a call goes. An Azure client's path below /openai is kept where the upstream is Azure's too."""
    if azure_path is not None and (root := _AZURE_ROOT.fullmatch(upstream)):
        return f"{root[1] or root[2]}/openai{azure_path}"
    return upstream


def placing_options(arguments: Json) -> Json:
    """The region, project and API version that LiteLLM takes from the environment."""
    options = _PLACING.get(_prefix(arguments), {})
    return {name: value for name, variables in options.items() if (value := _first_set(*variables))}


def is_usual(address: str) -> bool:
    return any(_is_under(address, usual) for usual in _USUAL.values())


def key_for(settings: Settings, address: str, *, spare: bool = False) -> str | None:
    """A key goes only to the address that it was set beside.

    With `spare`, an `upstream_key` that has no `upstream` beside it is taken to be for this address.
    """
    key = settings.upstream_key.get_secret_value() if settings.upstream_key else None
    pairs = [(settings.upstream, key)]
    pairs += [(entry.api_base, os.getenv(entry.api_key_env or "")) for entry in settings.models]
    for name, value in os.environ.items():
        if named := _ADDRESS_VARIABLE.fullmatch(name):
            pairs.append((value, os.getenv(f"{named[1]}_API_KEY")))
    for provider, usual in _USUAL.items():
        pairs.append((_address_variable(provider) or usual, os.getenv(f"{provider.upper()}_API_KEY")))
    found = (each for base, each in pairs if base and each and _is_under(address, base))
    return next(found, key if spare and not settings.upstream else None)


def _is_under(address: str, base: str) -> bool:
    try:
        return f"{address}/".startswith(plain_address(base).removesuffix("/v1") + "/")
    except ValueError:  # some variable that holds no URL
        return False


def _provider(litellm: Any, arguments: Json) -> tuple[str | None, str | None]:
    """LiteLLM's name for the provider, and the address that it keeps for it, if any."""
    model, named = arguments.get("model") or "", arguments.get("custom_llm_provider")
    if (prefix := _prefix(arguments)) in LOGIN_PROVIDERS:
        return prefix, None
    try:
        _, provider, _, address = litellm.get_llm_provider(model, custom_llm_provider=named)
    except litellm.BadRequestError:
        return None, None
    return _SAME_VARIABLES.get(provider, provider), address


def _prefix(arguments: Json) -> str:
    return str(arguments.get("custom_llm_provider") or arguments.get("model") or "").partition("/")[0]


def _address_variable(provider: str) -> str | None:
    names = f"{provider.upper()}_API_BASE", f"{provider.upper()}_BASE_URL"
    return _first_set(*(reversed(names) if provider == "openai" else names))


def _first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.getenv, variables)), None)
