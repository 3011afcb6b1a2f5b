"""Counts a request's tokens for a model from the settings."""

from typing import Any

from surefoot import jsonio
from surefoot.config import Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, scrub
from surefoot.protocols import Protocol
from surefoot.providers.addresses import key_for, litellm_destination, provider_name
from surefoot.providers.base import Answer, Outgoing
from surefoot.providers.headers import recorded_headers
from surefoot.providers.rate_limits import advice_in
from surefoot.providers.upstream import http_client
from surefoot.records import Json

# How a server that only imitates the vendor's says that it has no such route.
_NO_ROUTE = (404, 405, 501)


def providers_count(
    litellm: Any, settings: Settings, protocol: Protocol, call: Outgoing, body: Json, entry: Json
) -> Answer | None:
    """The provider's own answer, where it speaks the client's protocol and counts. Blocks.

    Not through LiteLLM, whose counter takes chat messages and hides a failure behind an estimate.
    """
    import httpx

    address = litellm_destination(litellm, entry)
    if provider_name(litellm, entry) != protocol.vendor or address is None:
        return None
    if not (key := entry.get("api_key") or key_for(settings, address)):
        return None
    headers = protocol.headers | recorded_headers(call.headers, accounts=False)
    headers = headers | entry.get("extra_headers", {}) | {"content-type": "application/json"}
    if protocol.vendor == "anthropic":  # whose base LiteLLM takes with or without these
        address = address.removesuffix(protocol.path).removesuffix("/v1") + "/v1"
    try:
        reply = http_client().post(
            address + call.path,
            content=jsonio.dumps(body | {"model": entry["model"].removeprefix(f"{protocol.vendor}/")}),
            headers=headers | protocol.key_headers(key, headers),
            timeout=settings.server.timeout,
        )
    except httpx.HTTPError as error:
        raise ModelError(f"No answer from {address}: {describe_error(error, [key])}", status=502) from None
    if reply.status_code in _NO_ROUTE:
        return None
    headers_back = [("content-type", "application/json"), *advice_in(reply.headers)]
    return Answer(reply.status_code, headers_back, scrub(reply.text, [key]).encode())


def estimate(litellm: Any, protocol: Protocol, body: Json, model: str) -> int:
    """With the tokenizer that LiteLLM has for the model. Blocks."""
    request = protocol.read_request(body)
    tokens: int = litellm.token_counter(model=model, messages=protocol.chat_messages(request))
    if request.tools:
        tokens += litellm.token_counter(model=model, text=jsonio.dumps(request.tools).decode())
    return tokens
