"""Loads LiteLLM, and makes Surefoot's own calls through it."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from operator import attrgetter
from typing import Any

from surefoot.config import ModelEntry, Settings
from surefoot.errors import ModelError
from surefoot.privacy.credentials import describe_error, secrets_among
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.privacy import merged
from surefoot.providers import loops
from surefoot.providers.addresses import litellm_destination
from surefoot.providers.base import Provider
from surefoot.providers.client_fields import client_arguments
from surefoot.providers.headers import for_fresh_sample
from surefoot.providers.litellm_objects import is_control, read_result, snapshot
from surefoot.providers.prices import add_list_price, is_priority
from surefoot.providers.rate_limits import retry_after_of, status_of
from surefoot.records import Injection, Json, Request, Response

# True below a call that is recorded already, or is our own. LiteLLM's fallbacks, bridges and
# routers call its public functions again, and those calls must pass straight through.
nested: ContextVar[bool] = ContextVar("surefoot_nested", default=False)

# `no-cache` alone would overwrite the host's cached answer with a sample.
SAMPLING = {
    "cache": {"no-cache": True, "no-store": True},
    "no-log": True,
    "num_retries": 0,
    "max_retries": 0,
    # LiteLLM's global `num_retries` beats a call's own 0, but not its policy.
    "retry_policy": {"InternalServerErrorRetries": 0},
    "fallbacks": [],
}
_HISTORY_FIELDS = {protocol.history_field for protocol in PROTOCOLS.values()}


def load_litellm() -> Any:
    """Import LiteLLM without letting it fetch its price map, a list of headers and some tokenizers.

    Where the host has imported it already, or has set the variable, the choice was the host's.
    """
    if "litellm" not in sys.modules:
        os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    import litellm

    return litellm


def call_litellm(request: Request, arguments: Json) -> Any:
    """By the blocking function where there is one, which needs neither the agent's loop nor its executor."""
    protocol, litellm = PROTOCOLS[request.protocol], load_litellm()
    if protocol.litellm_function:
        return getattr(litellm, protocol.litellm_function)(**arguments)
    function = attrgetter(protocol.litellm_async_function)(litellm)
    return loops.run(functools.partial(function, **arguments), arguments["timeout"])


@contextmanager
def passing_through() -> Iterator[None]:
    token = nested.set(True)
    try:
        yield
    finally:
        nested.reset(token)


def secrets_in(arguments: Mapping[str, Any]) -> list[str]:
    """Of a call's arguments, all but the conversation is searched."""
    searched = {name: value for name, value in arguments.items() if name not in _HISTORY_FIELDS}
    return list(secrets_among(searched))


class ReplayProvider(Provider):
    """Calls a model through LiteLLM, where `arguments` say."""

    def __init__(
        self, settings: Settings, arguments: Json, headers: Mapping[str, str], *, from_client: bool = False
    ) -> None:
        """With `from_client`, the requests came through the proxy, and go on as they did there."""
        self._from_client = from_client
        self._timeout = settings.probe.timeout
        self._arguments = merged({"extra_headers": dict(headers)}, arguments)

    def send(self, request: Request, injections: Sequence[Injection] = ()) -> Response:
        load_litellm().suppress_debug_info = True
        protocol = PROTOCOLS[request.protocol]
        body = snapshot(protocol.body(request, injections))
        if self._from_client:
            body, _ = client_arguments(load_litellm(), protocol, body, self._arguments)
        # A recorded request may have come from anywhere, and must not steer LiteLLM.
        sent = {name: value for name, value in body.items() if not is_control(name)}
        arguments = for_sampling(merged(sent, self._arguments), self._timeout)
        return own_call(request, secrets_in(arguments), lambda: call_litellm(request, arguments))


def for_sampling(arguments: Json, timeout: float, default_headers: Collection[str] = ()) -> Json:
    """For one attempt at one model, past every cache, whatever the host has set for its own calls."""
    headers = for_fresh_sample(litellm_headers(arguments), default_headers)
    replaced = {name: dict(headers) for name in ("extra_headers", *arguments.keys() & {"headers"})}
    return {**arguments, **snapshot(SAMPLING), "timeout": timeout, **replaced}


def litellm_headers(arguments: Json) -> Json:
    """LiteLLM sends its global headers only with a call that has none of its own."""
    given = {**(arguments.get("headers") or {}), **(arguments.get("extra_headers") or {})}
    return given or load_litellm().headers or {}


def destination_of_call(arguments: Json) -> str | None:
    load_litellm().suppress_debug_info = True
    return litellm_destination(load_litellm(), arguments)


def arguments_for(settings: Settings, model: str) -> Json:
    """LiteLLM's arguments for a model that a user names: at `upstream`, from `models`, or as it is."""
    if settings.upstream:
        key = settings.upstream_key.get_secret_value() if settings.upstream_key else "none"
        return {
            "model": f"openai/{model.removeprefix('openai/')}",
            "api_base": settings.upstream,
            "api_key": key,
        }
    entry = listed(settings, model)
    return entry_arguments(entry) if entry else {"model": model}


def listed(settings: Settings, model: str) -> ModelEntry | None:
    return next((entry for entry in settings.models if entry.name == model), None)


def entry_arguments(entry: ModelEntry, *, keyed: bool = True) -> Json:
    """LiteLLM's arguments for a model from the settings."""
    arguments = entry.options | {"model": entry.model}
    if entry.api_base:
        arguments["api_base"] = entry.api_base
    if keyed and entry.api_key_env:
        if not os.environ.get(entry.api_key_env):
            raise ModelError(
                f"Model {entry.name!r} needs the variable {entry.api_key_env}. Set it.", status=401
            )
        arguments["api_key"] = os.environ[entry.api_key_env]
    return arguments


def own_call(request: Request, secrets: list[str], call: Callable[[], Any]) -> Response:
    """Make a call of Surefoot's own, unrecorded. Any failure leaves as a ModelError without `secrets`."""
    litellm: Any = sys.modules.get("litellm")
    retries = getattr(litellm, "num_retries", None)
    try:
        with passing_through():
            result = call()
    except Exception as error:
        # A function with no `n` argument refuses it as a provider would.
        status = 400 if isinstance(error, TypeError) else status_of(error)
        message = f"Calling {request.model!r} failed: {describe_error(error, secrets)}"
        raise ModelError(message, status=status, retry_after=retry_after_of(error)) from None
    finally:
        # A failed LiteLLM call clears the global `num_retries`, which is the host's.
        if retries is not None and litellm.num_retries is None:
            litellm.num_retries = retries
    response = read_result(PROTOCOLS[request.protocol], result)
    if response.status == "error":
        raise ModelError(response.error or "The model's reply could not be read.")
    return add_list_price(response, request.model, priority=is_priority(request))
