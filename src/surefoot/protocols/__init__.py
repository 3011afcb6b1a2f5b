"""The wire formats, one module each. No other package depends on which one a request speaks."""

from collections.abc import Container

from surefoot.protocols.base import Assembler, Protocol
from surefoot.protocols.chat import CHAT
from surefoot.protocols.content import Call, Turn
from surefoot.protocols.messages import MESSAGES
from surefoot.protocols.responses import RESPONSES

__all__ = ["CHAT", "MESSAGES", "PROTOCOLS", "RESPONSES", "Assembler", "Call", "Protocol", "Turn"]

PROTOCOLS: dict[str, Protocol] = {each.name: each for each in (CHAT, RESPONSES, MESSAGES)}

# The functions of LiteLLM's that the wrapper stands in for, by name.
LITELLM_FUNCTIONS = {
    name: each
    for each in PROTOCOLS.values()
    if each.litellm_function
    for name in (each.litellm_function, each.litellm_async_function)
}


def of_client(path: str, headers: Container[str]) -> Protocol:
    """What an HTTP client speaks, by a header that only one protocol has or else by the path."""
    for protocol in PROTOCOLS.values():
        if any(name in headers for name in protocol.headers):
            return protocol
    return next((each for each in PROTOCOLS.values() if f"/v1{each.path}" in path), CHAT)


def of_function(name: str, keywords: Container[str]) -> Protocol:
    """What a function shaped like one of LiteLLM's speaks, by a call's keywords or by its own name."""
    if CHAT.history_field not in keywords:
        for known, protocol in LITELLM_FUNCTIONS.items():
            if protocol is not CHAT and (protocol.history_field in keywords or name.endswith(known)):
                return protocol
    return CHAT
