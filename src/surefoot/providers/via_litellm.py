"""Surefoot's own calls through LiteLLM."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from surefoot.config import ModelEntry, Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, secrets_among
from surefoot.protocols import PROTOCOLS, Protocol
from surefoot.providers import loops
from surefoot.providers.base import Provider
from surefoot.providers.litellm_objects import is_control, read_result
from surefoot.providers.offline import keep_litellm_offline
from surefoot.providers.rate_limits import retry_after_of
from surefoot.records import Injection, Json, Request, Response, Route

# True below a call that is recorded already, or is our own. LiteLLM's fallbacks, bridges and
# routers call its public functions again, and those calls must pass straight through.
nested: ContextVar[bool] = ContextVar("surefoot_nested", default=False)

# `no-cache` alone would overwrite the host's cached answer with a sample.
SAMPLING = {
    "cache": {"no-cache": True, "no-store": True},
    "no-log": True,
    "num_retries": 0,
    "max_retries": 0,
}
# Merely naming one of these can start an interactive login.
_LOGIN_PROVIDERS = ("github_copilot/", "chatgpt/")
_SAID = ("messages", "input")
_USUAL_HOSTS = ("api.openai.com", "api.anthropic.com")


@contextmanager
def passing_through() -> Iterator[None]:
    token = nested.set(True)
    try:
        yield
    finally:
        nested.reset(token)


def secrets_in(arguments: Mapping[str, Any]) -> list[str]:
    """Of a call's arguments, all but the conversation is searched."""
    return list(secrets_among({name: value for name, value in arguments.items() if name not in _SAID}))


class ReplayProvider(Provider):
    """Calls a recorded step's model with the settings' model list, or the providers' usual variables."""

    def __init__(self, settings: Settings, route: Route) -> None:
        self._settings = settings
        self._route = route

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        keep_litellm_offline()
        import litellm

        litellm.suppress_debug_info = True
        protocol = PROTOCOLS[request.protocol]
        # A recorded request may have come from anywhere, and must not steer LiteLLM.
        body = {
            name: value for name, value in protocol.body(request, injections).items() if not is_control(name)
        }
        arguments = (
            body | self._destination(request.model) | SAMPLING | {"timeout": self._settings.probe.timeout}
        )
        with own_call(request, secrets_in(arguments)):
            if request.protocol == "messages":
                create = functools.partial(litellm.anthropic.messages.acreate, **arguments)
                result = loops.run(create, self._settings.probe.timeout)
            else:
                result = (litellm.completion if request.protocol == "chat" else litellm.responses)(
                    **arguments
                )
        return usable(protocol, result)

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
        if route.own_key and address and not is_usual_address(address):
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


def usable(protocol: Protocol, result: Any) -> Response:
    response = read_result(protocol, result)
    if response.status == "error":
        raise ModelError(response.error or "The model's reply could not be read.")
    return response


def is_usual_address(address: str) -> bool:
    return urlsplit(address).hostname in _USUAL_HOSTS


@contextmanager
def own_call(request: Request, secrets: list[str]) -> Iterator[None]:
    """Around a call of Surefoot's own: it is not recorded, and any failure leaves as a ModelError."""
    try:
        with passing_through(), _keeping_host_retries():
            yield
    except Exception as error:
        # A function with no `n` argument refuses it as a provider would.
        status = 400 if isinstance(error, TypeError) else getattr(error, "status_code", None)
        detail = describe_error(error, secrets)
        raise ModelError(
            f"Calling {request.model!r} failed: {detail}", status=status, retry_after=retry_after_of(error)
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
