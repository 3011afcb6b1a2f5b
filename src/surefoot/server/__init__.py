"""The HTTP entrance: the proxy, the API and the counters."""

from surefoot.server.app import Server
from surefoot.server.running import in_background, until_signalled

__all__ = ["Server", "in_background", "until_signalled"]
