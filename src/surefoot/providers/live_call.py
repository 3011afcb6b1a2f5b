"""Where an agent's own call went, and how to make it again without touching what the agent uses."""

from __future__ import annotations

import asyncio
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from surefoot.protocols import PROTOCOLS
from surefoot.protocols.values import as_object
from surefoot.providers import loops
from surefoot.providers.base import ROUTE_HEADERS, Provider
from surefoot.providers.litellm_objects import (
    RAW_HEADER,
    ROUTE_OPTIONS,
    hidden_params,
    is_control,
    is_json,
    snapshot,
)
from surefoot.providers.via_litellm import (
    SAMPLING,
    call_litellm,
    is_usual_address,
    own_call,
    passing_through,
    secrets_in,
)
from surefoot.records import Injection, Json, Request, Response, Route

# A fallback would sample another model, and the rest tie a call to the agent's own logs or loop.
_NOT_REPEATED = ("fallbacks", "context_window_fallbacks", "caching", "litellm_call_id", "shared_session")
_OPENAI_LIKE = ("openai", "hosted_vllm")


def preset_arguments(function: Callable[..., Any]) -> Json:
    """What `functools.partial` has filled in already."""
    return (
        preset_arguments(function.func) | function.keywords if isinstance(function, functools.partial) else {}
    )


class LiveCall(Provider):
    """Holds the caller's function and key in memory, for as long as a probe of the step may need them."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        result: Any,
        *,
        timeout: float,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._function = function
        self._arguments = preset_arguments(function) | dict(arguments)
        self._timeout = timeout
        self._loop = loop
        self._hidden = hidden_params(result)
        self._from_litellm = type(result).__module__.startswith("litellm")
        self._inner, self._owner = _unwrapped(function)

    def route(self) -> Route:
        arguments, hidden = self._arguments, self._hidden
        options = {
            name: _option(arguments[name]) for name in ROUTE_OPTIONS if arguments.get(name) is not None
        }
        given = arguments.get("extra_headers") or arguments.get("headers") or {}
        headers = {name.lower(): str(value) for name, value in given.items() if name.lower() in ROUTE_HEADERS}
        route = Route(litellm=True, options=options, headers=headers, own_key=bool(arguments.get("api_key")))
        if address := getattr(self._client, "base_url", None):
            options["api_base"], route.own_key = str(address).rstrip("/"), True
            if not self._from_litellm:
                options["custom_llm_provider"] = "openai"
        elif self._from_litellm and not self._is_litellms_own:
            # A Router, or a function of the caller's, chose the model and the address. The reply tells which.
            route.own_key = True
            if hidden.get("model_id") and hidden.get("litellm_model_name"):
                options["model"] = hidden["litellm_model_name"]
            address = str(hidden.get("api_base") or "")
            speaks_openai = hidden.get("custom_llm_provider", "openai") in _OPENAI_LIKE
            if address and speaks_openai and not is_usual_address(address):
                options["api_base"] = address
        return route

    def secrets(self) -> list[str]:
        """Every key that the call may have used, since providers quote them in their errors."""
        holders = [self._arguments, *(deployment["litellm_params"] for deployment in self._deployments)]
        holders += [
            {"api_key": getattr(each, "api_key", None)} for each in (self._client, sys.modules.get("litellm"))
        ]
        return [secret for holder in holders for secret in secrets_in(holder)]

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        body = snapshot(PROTOCOLS[request.protocol].body(request, injections))
        controls = {
            name: dict(value) if isinstance(value, dict) else value  # LiteLLM writes into `metadata`
            for name, value in self._arguments.items()
            if (is_control(name) or not is_json(value)) and name not in _NOT_REPEATED
        }
        if self._from_litellm:
            controls |= SAMPLING | {"timeout": self._timeout}
        as_object(controls.get("extra_headers")).pop(RAW_HEADER, None)
        return own_call(request, self.secrets(), lambda: self._call(request, body | controls))

    def _call(self, request: Request, arguments: Json) -> Any:
        if deployment := self._deployment():
            # Through its Router, a probe could fall back to another model, or put this one in cooldown.
            return call_litellm(request, deployment | arguments | {"model": deployment["model"]})
        if self._is_litellms_own and "client" not in arguments:
            return call_litellm(request, arguments)
        if self._hidden.get("model_id"):
            arguments["disable_fallbacks"] = True

        async def call() -> Any:
            with passing_through():
                return await self._function(**arguments)

        if self._loop is None:
            return self._function(**arguments)
        return loops.run(call, self._timeout, preferred=self._loop)

    @property
    def _is_litellms_own(self) -> bool:
        return self._owner is None and str(getattr(self._inner, "__module__", "")).startswith("litellm.")

    @property
    def _client(self) -> Any:
        """An SDK client: one passed to LiteLLM, or the one whose method was wrapped."""
        return self._arguments.get("client") or getattr(self._owner, "_client", None)

    @property
    def _deployments(self) -> list[Json]:
        is_router = type(self._owner).__module__.startswith("litellm.router")
        return list(self._owner.model_list) if is_router else []

    def _deployment(self) -> Json | None:
        for deployment in self._deployments:
            if deployment.get("model_info", {}).get("id") == self._hidden.get("model_id", ""):
                return {
                    name: value for name, value in deployment["litellm_params"].items() if value is not None
                }
        return None


def _unwrapped(function: Any) -> tuple[Any, Any]:
    """The function inside any partials, and the object that it is a method of."""
    owner = None
    while isinstance(function, functools.partial):
        owner = next(
            (each for each in function.args if type(each).__module__.startswith("litellm.router")), owner
        )
        function = function.func
    return function, getattr(function, "__self__", owner)


def _option(value: Any) -> Any:
    return value if isinstance(value, str | bool | list) else str(value)
