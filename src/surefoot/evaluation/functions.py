"""Finds and calls the user's own Python functions."""

from __future__ import annotations

import asyncio
import functools
import importlib.util
import inspect
import os
import pkgutil
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Mapping
from concurrent import futures
from contextlib import suppress
from contextvars import copy_context
from hashlib import sha256
from pathlib import Path
from typing import Any

from surefoot.evaluation.process import StoppedError, timed_out
from surefoot.privacy.credentials import describe_error

Function = Callable[..., Any]


class FunctionError(Exception):
    """The function raised, or ran out of time."""


def load_function(name: str, beside: Path) -> Function:
    """From `module:function` or `file.py:function`. Raises ValueError."""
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
    function: Function = found
    return function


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


def named_by(function: Function, offered: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the offered arguments that it has a parameter for, after its first."""
    try:
        names = list(inspect.signature(function).parameters)[1:]
    except (TypeError, ValueError):
        return {}
    return {name: value for name, value in offered.items() if name in names}


def check_call(function: Function, offered: Mapping[str, Any]) -> None:
    """Raises ValueError if it cannot be called with one value and the offered arguments."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return
    try:
        signature.bind("", **named_by(function, offered))
    except TypeError as error:
        raise ValueError(
            f"the function must take one argument, and may take {', '.join(offered)} by name ({error})"
        ) from None


def call_function(job: Callable[[], Any], timeout: float, stopping: threading.Event) -> Any:
    """The result, sync or async, in this thread's context. Raises FunctionError or StoppedError.

    When time is up, a coroutine is cancelled. A thread can only be left behind.
    """
    result: futures.Future[Any] = futures.Future()
    pending: list[futures.Future[None]] = []

    async def awaited(value: Awaitable[Any]) -> None:
        try:
            result.set_result(await value)
        except BaseException as error:  # SystemExit would end the loop that other runs share
            result.set_exception(error)

    def work() -> None:
        try:
            if inspect.isawaitable(value := job()):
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


_starting = threading.Lock()
_loops: dict[int, asyncio.AbstractEventLoop] = {}


def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all runs, since an agent's async client belongs to the loop that first used it."""
    with _starting:
        if process not in _loops:
            _loops[process] = loop = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="surefoot-functions", daemon=True).start()
        return _loops[process]
