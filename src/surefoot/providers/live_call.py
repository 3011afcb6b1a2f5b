"""Where an agent's own call went, and how to make it again without touching what the agent uses."""

from __future__ import annotations

import asyncio
import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from surefoot.protocols import PROTOCOLS
from surefoot.protocols.privacy import merged
from surefoot.protocols.values import as_object
from surefoot.providers import loops
from surefoot.providers.addresses import given_address, litellm_destination, placing_options, plain_address
from surefoot.providers.base import Provider
from surefoot.providers.headers import for_fresh_sample, recorded_headers
from surefoot.providers.litellm_objects import (
    RAW_HEADER,
    ROUTE_OPTIONS,
    hidden_params,
    is_control,
    is_json,
    snapshot,
)
from surefoot.providers.via_litellm import (
    call_litellm,
    for_sampling,
    litellm_headers,
    load_litellm,
    own_call,
    passing_through,
    secrets_in,
)
from surefoot.records import Injection, Json, Request, Response, Route

# A fallback would sample another model, and the rest tie a call to the agent's own logs or loop.
_NOT_REPEATED = (
    *("fallbacks", "context_window_fallbacks", "context_window_fallback_dict", "content_policy_fallbacks"),
    *("caching", "litellm_call_id", "shared_session"),
)
# With one of these, a call's model and address do not tell where it went, if anywhere.
_UNTOLD = (
    *("mock_response", "mock_tool_calls", "azure", "deployment_id", "model_list"),
    *("litellm_credential_name", "use_litellm_proxy"),
)
# What a reply names where no address was passed: a stand-in for OpenAI, and more than a base for Gemini.
_STAND_IN, _WHOLE_URLS = "https://api.openai.com", "enerateContent"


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
        self._answered_by = getattr(result, "model", None)
        self._from_litellm = type(result).__module__.startswith("litellm")
        self._inner, self._owner = _unwrapped(function)

    def route(self) -> Route:
        arguments = self._arguments | (self._deployment() or {})
        options = {
            name: _option(arguments[name]) for name in ROUTE_OPTIONS if arguments.get(name) is not None
        }
        headers = recorded_headers((*self._default_headers.items(), *self._given_headers(arguments).items()))
        route = Route(True, options, headers, bool(arguments.get("api_key")))
        if self._from_litellm:
            self._locate(route, arguments)
        elif address := getattr(self._client, "base_url", None):
            route.destination, route.via, route.own_key = self._sdk_address(str(address)), "client", True
            options["custom_llm_provider"] = "openai"
            query = {**getattr(self._client, "default_query", {}), **(arguments.get("extra_query") or {})}
            if isinstance(version := query.get("api-version"), str):
                options["api_version"] = version
            if isinstance(self._answered_by, str) and self._answered_by != arguments.get("model"):
                options["base_model"] = self._answered_by  # a deployment's own name has no price
        return route

    def _locate(self, route: Route, arguments: Json) -> None:
        """Add where LiteLLM sent the call, unless something unseen decided that."""
        litellm, options = load_litellm(), route.options
        model = litellm.model_alias_map.get(arguments.get("model"), arguments.get("model"))
        address = None if given_address(options) else getattr(self._client, "base_url", None)
        if not (self._is_litellms_own or self._deployment()):
            # A function of the caller's chose the model and the address. The reply tells which.
            model, route.own_key = self._hidden.get("litellm_model_name"), True
            if (told := self._hidden.get("api_base")) and told != _STAND_IN:
                address = told
        if not model or any(map(arguments.get, _UNTOLD)) or str(address).endswith(_WHOLE_URLS):
            return
        if model != self._arguments.get("model"):
            options["model"] = model
        if address:
            options["api_base"], route.own_key = str(address).rstrip("/"), True
        options |= placing_options({"model": model} | options) | options
        route.destination, route.via = litellm_destination(litellm, {"model": model} | options), "litellm"

    def _sdk_address(self, base_url: str) -> str:
        address = plain_address(base_url)
        # Azure's client adds the deployment to the path of a chat call.
        if hasattr(self._client, "_azure_deployment") and "messages" in self._arguments:
            if "/deployments" not in address:
                address += f"/deployments/{quote(str(self._arguments.get('model')), safe='')}"
        elif getattr(self._client, "_azure_deployment", None):
            address = address.partition("/deployments/")[0]
        return address

    def _given_headers(self, arguments: Json) -> Json:
        if self._from_litellm or self._is_litellms_own:
            return litellm_headers(arguments)
        return dict(arguments.get("extra_headers") or {})

    def fresh_headers(self) -> Json:
        """For a further draw. Empty where the function is not known to take headers."""
        return self._fresh_headers(self._arguments)

    def _fresh_headers(self, arguments: Json) -> Json:
        given = self._given_headers(arguments)
        takes_them = given or self._is_litellms_own or self._deployments or self._default_headers
        return for_fresh_sample(given, self._default_headers) if takes_them else {}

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
        as_object(controls.get("extra_headers")).pop(RAW_HEADER, None)
        return own_call(request, self.secrets(), lambda: self._call(request, body | controls))

    def _call(self, request: Request, arguments: Json) -> Any:
        function, defaults = self._function, self._default_headers
        if deployment := self._deployment():
            # Through its Router, a probe could fall back to another model, or put this one in cooldown.
            arguments = merged(deployment, arguments) | {"model": deployment["model"]}
            return call_litellm(request, for_sampling(arguments, self._timeout))
        if self._from_litellm:
            arguments = for_sampling(arguments, self._timeout, defaults)
            if copy := getattr(arguments.get("client"), "with_options", None):
                arguments["client"] = copy()  # LiteLLM would set `max_retries` on the host's
        elif hasattr(self._client, "with_options"):
            resource = type(self._owner)(self._client.with_options(max_retries=0))
            function = getattr(resource, self._inner.__name__)
            arguments |= {"timeout": self._timeout, "extra_headers": self._fresh_headers(arguments)}
        elif headers := self._fresh_headers(arguments):
            arguments["extra_headers"] = headers
        if self._is_litellms_own and "client" not in arguments:
            return call_litellm(request, arguments)
        if self._hidden.get("model_id"):
            arguments["disable_fallbacks"] = True

        async def call() -> Any:
            with passing_through():
                return await function(**arguments)

        if self._loop is None:
            return function(**arguments)
        return loops.run(call, self._timeout, preferred=self._loop)

    @property
    def _is_litellms_own(self) -> bool:
        return self._owner is None and str(getattr(self._inner, "__module__", "")).startswith("litellm.")

    @property
    def _client(self) -> Any:
        """An SDK client: one passed to LiteLLM, or the one whose method was wrapped."""
        return self._arguments.get("client") or getattr(self._owner, "_client", None)

    @property
    def _default_headers(self) -> Mapping[str, Any]:
        return getattr(self._client, "default_headers", {})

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
