"""The wire formats: read a request, add text to it, record its reply, and say if it is safe to probe."""

from surefoot.protocols.base import Assembler, Call, Protocol, Turn
from surefoot.protocols.chat import Chat
from surefoot.protocols.messages import Messages
from surefoot.protocols.responses import Responses
from surefoot.records import ProtocolName

CHAT: Protocol = Chat()
RESPONSES: Protocol = Responses()
MESSAGES: Protocol = Messages()
PROTOCOLS: dict[ProtocolName, Protocol] = {
    protocol.name: protocol for protocol in (CHAT, RESPONSES, MESSAGES)
}

__all__ = ["CHAT", "MESSAGES", "PROTOCOLS", "RESPONSES", "Assembler", "Call", "Protocol", "Turn"]
