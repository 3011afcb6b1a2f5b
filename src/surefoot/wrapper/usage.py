"""Asks for a stream's token counts, without which there are none, or only LiteLLM's estimate."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from surefoot.protocols import Protocol
from surefoot.protocols.values import as_object
from surefoot.providers.litellm_objects import RAW_HEADER
from surefoot.records import Json
from surefoot.telemetry.monitoring import Counters


class StreamUsage:
    """For one wrapped function. Only LiteLLM's and the SDK's are asked: a user's own may read the chunks."""

    def __init__(self, function: Callable[..., Any]) -> None:
        while isinstance(function, functools.partial):
            function = function.func
        self._is_known = str(getattr(function, "__module__", "")).startswith(("litellm.", "openai."))
        self._refused: set[str] = set()

    def asking(self, protocol: Protocol, arguments: Json) -> Json:
        """The arguments to add to a call. None are added where the agent gets the stream's very bytes."""
        if not (self._is_known and arguments.get("stream")) or _server(arguments) in self._refused:
            return {}
        own = as_object(arguments.get("extra_body"))
        if RAW_HEADER in (arguments.get("extra_headers") or ()) or "stream_options" in own:
            return {}
        counted = protocol.with_usage(arguments) or {}
        return {name: value for name, value in counted.items() if value is not arguments.get(name)}

    def is_refused(self, error: Exception, arguments: Json, counters: Counters) -> bool:
        """Whether the error says that the server does not know the option. It is then not asked again."""
        named = "stream_options" in str(error) or "include_usage" in str(error)
        if not named or getattr(error, "status_code", None) not in (400, 422):
            return False
        self._refused.add(_server(arguments))
        counters.warn("left_out", "stream_usage", model=arguments.get("model"))
        return True


def _server(arguments: Json) -> str:
    return str([arguments.get(name) for name in ("model", "api_base", "base_url")])
