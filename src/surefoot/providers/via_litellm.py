"""Surefoot's own calls through LiteLLM, or through a function of the same shape."""

from __future__ import annotations

import asyncio
import concurrent.futures
import functools
import os
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from surefoot.config import ModelEntry, Settings
from surefoot.credentials import describe_error, is_secret_name
from surefoot.errors import ModelError
from surefoot.protocols import PROTOCOLS
from surefoot.providers.base import Provider
from surefoot.providers.litellm_objects import is_control, is_json, read_result
from surefoot.records import Injection, Json, Request, Response, Route

# True below a call that is recorded already, or is our own. LiteLLM's fallbacks, bridges and
# routers call its public functions again, and those calls must pass straight through.
nested: ContextVar[bool] = ContextVar("surefoot_nested", default=False)

# `no-cache` alone would overwrite the host's cached answer with a sample.
_SAMPLING = {
    "cache": {"no-cache": True, "no-store": True},
    "no-log": True,
    "num_retries": 0,
    "max_retries": 0,
}
# A fallback would sample another model, and the rest tie a call to the agent's own logs or loop.
_NOT_REPEATED = ("fallbacks", "context_window_fallbacks", "caching", "litellm_call_id", "shared_session")
# Merely naming one of these can start an interactive login.
_LOGIN_PROVIDERS = ("github_copilot/", "chatgpt/")
_USUAL_HOSTS = ("api.openai.com", "api.anthropic.com")


@contextmanager
def passing_through() -> Iterator[None]:
    token = nested.set(True)
    try:
        yield
    finally:
        nested.reset(token)


def secrets_in(arguments: Mapping[str, Any]) -> list[str]:
    headers = arguments.get("extra_headers") or arguments.get("headers") or {}
    values = [value for name, value in arguments.items() if is_secret_name(name)] + list(headers.values())
    return [value.removeprefix("Bearer ") for value in values if isinstance(value, str)]


class FunctionProvider(Provider):
    """Repeats a live call through the agent's own function, with its own key and address."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Mapping[str, Any],
        *,
        timeout: float,
        is_litellm: bool,
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self._function = function
        self._arguments = arguments
        self._timeout = timeout
        self._is_litellm = is_litellm
        self._loop = loop

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        protocol = PROTOCOLS[request.protocol]
        controls = {
            name: dict(value) if isinstance(value, dict) else value  # LiteLLM writes into `metadata`
            for name, value in self._arguments.items()
            if (is_control(name) or not is_json(value)) and name not in _NOT_REPEATED
        }
        if self._is_litellm:
            controls |= _SAMPLING | {"timeout": self._timeout}
        arguments = protocol.body(request, injections) | controls
        with _as_model_error(request, secrets_in(arguments)), passing_through(), _keeping_host_retries():
            result = self._call(arguments)
        return _usable(read_result(protocol, result))

    def _call(self, arguments: Json) -> Any:
        async def call() -> Any:
            with passing_through():
                return await self._function(**arguments)

        if self._loop is None:
            return self._function(**arguments)
        # An async client belongs to the loop that it was first used on, for as long as that lives.
        try:
            return _run_on(self._loop, call, self._timeout)
        except concurrent.futures.CancelledError:
            return _run_on(_own_loop(os.getpid()), call, self._timeout)


class ReplayProvider(Provider):
    """Calls a recorded step's model with the settings' model list, or the providers' usual variables."""

    def __init__(self, settings: Settings, route: Route) -> None:
        self._settings = settings
        self._route = route

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        import litellm

        litellm.suppress_debug_info = True
        protocol = PROTOCOLS[request.protocol]
        # A recorded request may have come from anywhere, and must not steer LiteLLM.
        body = {
            name: value for name, value in protocol.body(request, injections).items() if not is_control(name)
        }
        arguments = (
            body | self._destination(request.model) | _SAMPLING | {"timeout": self._settings.probe.timeout}
        )
        with _as_model_error(request, secrets_in(arguments)), passing_through(), _keeping_host_retries():
            if request.protocol == "messages":
                create = functools.partial(litellm.anthropic.messages.acreate, **arguments)
                result = _run_on(_own_loop(os.getpid()), create, self._settings.probe.timeout)
            else:
                result = (litellm.completion if request.protocol == "chat" else litellm.responses)(
                    **arguments
                )
        return _usable(read_result(protocol, result))

    def _destination(self, model: str) -> Json:
        route = self._route
        headers = {"extra_headers": dict(route.headers)} if route.headers else {}
        if entry := next((entry for entry in self._settings.models if entry.name == model), None):
            return entry_arguments(entry) | headers
        if route.imported:
            if model.startswith(_LOGIN_PROVIDERS):
                raise ModelError(f"An imported step may use {model!r} only if `models` lists it.", status=403)
            return {}
        found: Json = route.options | headers
        address = found.get("api_base") or found.get("base_url")
        if route.own_key and address and urlsplit(address).hostname not in _USUAL_HOSTS:
            # The environment's key was never meant for this address.
            key = self._settings.upstream_key
            found["api_key"] = key.get_secret_value() if key else "none"
        return found


def arguments_for(settings: Settings, model: str) -> Json:
    """LiteLLM's arguments for a model that a user names: at `upstream`, from `models`, or as it is."""
    if settings.upstream:
        key = settings.upstream_key.get_secret_value() if settings.upstream_key else "none"
        return {
            "model": f"openai/{model.removeprefix('openai/')}",
            "api_base": settings.upstream,
            "api_key": key,
        }
    entry = next((entry for entry in settings.models if entry.name == model), None)
    return entry_arguments(entry) if entry else {"model": model}


def entry_arguments(entry: ModelEntry) -> Json:
    """LiteLLM's arguments for a model from the settings."""
    arguments = entry.options | {"model": entry.model}
    if entry.api_base:
        arguments["api_base"] = entry.api_base
    if entry.api_key_env:
        if not os.environ.get(entry.api_key_env):
            raise ModelError(
                f"Model {entry.name!r} needs the variable {entry.api_key_env}. Set it.", status=401
            )
        arguments["api_key"] = os.environ[entry.api_key_env]
    return arguments


def _usable(response: Response) -> Response:
    if response.status == "error":
        raise ModelError(response.error or "The model's reply could not be read.")
    return response


@contextmanager
def _as_model_error(request: Request, secrets: list[str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A function with no `n` argument refuses it as a provider would.
        status = 400 if isinstance(error, TypeError) else getattr(error, "status_code", None)
        raise ModelError(
            f"Calling {request.model!r} failed: {describe_error(error, secrets)}", status=status
        ) from None


@contextmanager
def _keeping_host_retries() -> Iterator[None]:
    """A failed LiteLLM call clears the global `num_retries`, which is the host's."""
    litellm: Any = sys.modules.get("litellm")
    retries = getattr(litellm, "num_retries", None)
    try:
        yield
    finally:
        if retries is not None and litellm.num_retries is None:
            litellm.num_retries = retries


def _run_on(loop: asyncio.AbstractEventLoop, call: Callable[[], Awaitable[Any]], timeout: float) -> Any:
    """Raises CancelledError if the loop stops first."""

    async def bounded() -> Any:
        return await asyncio.wait_for(call(), timeout)

    if not loop.is_running():
        raise concurrent.futures.CancelledError
    future = asyncio.run_coroutine_threadsafe(bounded(), loop)
    while not concurrent.futures.wait([future], timeout=0.05).done and not future.cancelled():
        if not loop.is_running():
            raise concurrent.futures.CancelledError
    return future.result()


@functools.cache
def _own_loop(process: int) -> asyncio.AbstractEventLoop:
    """One long-lived loop a process, since LiteLLM leaves tasks behind when loops change."""
    loop, running = asyncio.new_event_loop(), threading.Event()
    loop.call_soon(running.set)
    threading.Thread(target=loop.run_forever, name="surefoot-loop", daemon=True).start()
    running.wait()
    return loop
