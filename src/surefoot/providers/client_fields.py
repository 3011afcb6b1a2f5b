"""What of a proxy client's request may be handed to LiteLLM, which holds the server's keys."""

from typing import Any

from surefoot.errors import InputError
from surefoot.protocols import Protocol
from surefoot.protocols.values import as_objects, as_text
from surefoot.providers.addresses import provider_name
from surefoot.providers.litellm_objects import is_control
from surefoot.records import Json
from surefoot.text import shorten

# Beside LiteLLM's controls: what replaces the conversation, and what asks OpenRouter for an unlisted model.
_REFUSED = frozenset({"extra_body", "messages", "input", "conversation", "models", "route", "preset"})


def check_fields(protocol: Protocol, body: Json) -> None:
    """Raises InputError."""
    for name in _new_fields(protocol, body):
        if _is_refused(name):
            raise not_accepted(name)
    for tool in as_objects(body.get("tools")):
        if "litellm" in as_text(tool.get("server_url")).partition("/")[0]:
            raise InputError("A tool's 'server_url' may not name LiteLLM's own MCP gateway.")


def not_accepted(name: str) -> InputError:
    return InputError(
        f"The field {shorten(name, 80)!r} is not accepted for a model from Surefoot's `models`. "
        "Leave it out, or put it in that entry's `options`."
    )


def client_arguments(litellm: Any, protocol: Protocol, body: Json, entry: Json) -> tuple[Json, list[str]]:
    """LiteLLM's arguments for a body, and the fields that cannot reach the provider of that `entry`.

    A field that is not known here is never a keyword, which a later LiteLLM might take for a control.
    """
    sent = {name: body[name] for name in body if name in protocol.litellm_fields and body[name] is not None}
    new = [name for name in _new_fields(protocol, body) if name not in entry and not _is_refused(name)]
    # LiteLLM drops `extra_body` from a Messages call, and other providers would refuse OpenAI's fields.
    if new and protocol.vendor == "openai" and _speaks_openai(litellm, entry):
        return sent | {"extra_body": {name: body[name] for name in new}}, []
    return sent, new


def _new_fields(protocol: Protocol, body: Json) -> list[str]:
    # Clients send `metadata` as a matter of course and it changes no reply, but to LiteLLM it is a control.
    given = (name for name, value in body.items() if value is not None and name != "metadata")
    return [name for name in given if name not in protocol.litellm_fields]


def _is_refused(name: str) -> bool:
    return name in _REFUSED or is_control(name)


def _speaks_openai(litellm: Any, entry: Json) -> bool:
    return provider_name(litellm, entry) in (
        "openai",
        "azure",
        "openrouter",
        *litellm.openai_compatible_providers,
    )
