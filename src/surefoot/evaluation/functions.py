"""Loads and calls the user's Python functions, sync or async, with a timeout."""

import asyncio
import functools
import importlib.util
import inspect
import os
import pkgutil
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

from surefoot.evaluation.commands import timed_out
from surefoot.evaluation.pool import StoppedError
from surefoot.privacy.credentials import describe_error

_starting = threading.Lock()  # or two runs could each start the event loop


class FunctionError(Exception):
    """The function raised, or ran out of time."""


def _load(name: Any, info: ValidationInfo) -> Any:
    if not isinstance(name, str):
        return name
    beside = info.context or Path.cwd()
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise ValueError(f"write the function {name!r} as module:function or file.py:function")
    try:
        if module.endswith(".py"):
            found = functools.reduce(getattr, attribute.split("."), _from_file((beside / module).resolve()))
        else:
            _search_in(Path.cwd(), beside)
            found = pkgutil.resolve_name(name)
    except (Exception, SystemExit) as error:
        raise ValueError(f"cannot import {name!r} ({describe_error(error)})") from None
    if not callable(found):
        raise ValueError(f"{name!r} is not a function")
    return found


# In a pydantic model, also `module:function` or `file.py:function`, found from the folder in the context.
Function = Annotated[Callable[..., Any], BeforeValidator(_load)]


def _search_in(*folders: Path) -> None:
    sys.path[:0] = [str(folder) for folder in dict.fromkeys(folders) if str(folder) not in sys.path]
    importlib.invalidate_caches()


@functools.cache
def _from_file(path: Path) -> Any:
    _search_in(path.parent)
    name = f"{path.stem}_{sha256(bytes(path)).hexdigest()[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def identity(function: Function) -> list[str]:
    """Its name and its own source, by which a change to it is noticed."""
    source = ""
    while isinstance(function, functools.partial):
        function = function.func
    with suppress(OSError, TypeError):
        source = inspect.getsource(function)
    return [getattr(function, "__qualname__", type(function).__qualname__), source]


def keywords(function: Function, offered: Collection[str]) -> list[str]:
    """Which offered arguments it takes. Raises ValueError if one value and those would not be enough."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return []
    taken = [name for name in offered if name in list(signature.parameters)[1:]]
    try:
        signature.bind("", **dict.fromkeys(taken))
    except TypeError as error:
        raise ValueError(
            f"the function must take one argument, and may take {', '.join(offered)} by name ({error})"
        ) from None
    return taken


def call_function(
    function: Function, text: str, offered: Mapping[str, Any], timeout: float, stopping: threading.Event
) -> Any:
    """Its result, in this thread's context. Raises FunctionError or StoppedError.

    When time is up, a coroutine is cancelled. A thread can only be left behind.
    """
    named = {name: offered[name] for name in keywords(function, offered)}
    result: futures.Future[Any] = futures.Future()
    pending: list[futures.Future[None]] = []

    async def awaited(value: Awaitable[Any]) -> None:
        try:
            result.set_result(await value)
        except BaseException as error:  # SystemExit would end the loop that other runs share
            result.set_exception(error)

    def work() -> None:
        try:
            if inspect.isawaitable(value := function(text, **named)):
                with _starting:
                    pending.append(asyncio.run_coroutine_threadsafe(awaited(value), _loop(os.getpid())))
            else:
                result.set_result(value)
        except BaseException as error:
            result.set_exception(error)

    deadline = time.monotonic() + timeout
    threading.Thread(target=copy_context().run, args=(work,), name="surefoot-function", daemon=True).start()
    while not futures.wait([result], 0.02).done:
        if stopping.is_set() or time.monotonic() > deadline:
            for future in pending:
                future.cancel()
                futures.wait([result], 1)
            raise StoppedError if stopping.is_set() else FunctionError(timed_out(timeout))
    if isinstance(error := result.exception(), KeyboardInterrupt):
        raise error
    if error is not None:
        raise FunctionError(describe_error(error))
    return result.result()


@functools.cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all runs, since an agent's async client belongs to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="surefoot-functions", daemon=True).start()
    return loop
