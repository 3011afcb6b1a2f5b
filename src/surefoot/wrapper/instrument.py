"""Reaches an existing agent's LiteLLM calls by replacing the functions wherever they are named."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import Any, ClassVar, Self

from surefoot.pipeline.core import Pipeline
from surefoot.protocols import LITELLM_FUNCTIONS
from surefoot.providers.via_litellm import load_litellm
from surefoot.wrapper.calls import Function, recorded


class Instrumentation:
    """What `Surefoot.instrument` returns. Call `undo`, or use it as a context manager.

    One is in force at a time; a new one replaces it.
    """

    current: ClassVar[Instrumentation | None] = None
    _lock = threading.RLock()

    def __init__(self, pipeline: Pipeline) -> None:
        litellm = load_litellm()
        self._router = litellm.Router
        self._functions: list[tuple[Function, Function]] = []  # each original, and its stand-in
        self._methods: dict[str, Function] = {}
        with self._lock:
            if Instrumentation.current is not None:
                Instrumentation.current.undo()
            Instrumentation.current = self
            for name, protocol in LITELLM_FUNCTIONS.items():
                record = partial(recorded, pipeline, protocol, active=self._in_force)
                function, self._methods[name] = getattr(litellm, name), getattr(self._router, name)
                self._functions.append((function, record(function)))
                # Recording a Router's call as a whole keeps its retries and fallbacks from counting as steps.
                setattr(self._router, name, record(self._methods[name], method=True))
            _rebind({id(original): patched for original, patched in self._functions})

    def undo(self) -> None:
        with self._lock:
            if self._in_force():
                Instrumentation.current = None
                _rebind({id(patched): original for original, patched in self._functions})
                for name, method in self._methods.items():
                    setattr(self._router, name, method)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _in_force(self) -> bool:
        """An agent may have kept a patched function where `undo` cannot reach it."""
        return Instrumentation.current is self


def _rebind(replacements: Mapping[int, Any]) -> None:
    """Replace objects, by identity, in every loaded module and in the classes that each defines."""
    for module in list(sys.modules.values()):
        if not issubclass(type(module), ModuleType):
            continue
        # Plain attribute access would make a lazy module load itself.
        names = object.__getattribute__(module, "__dict__")
        for name, value in list(names.items()):
            if id(value) in replacements:
                names[name] = replacements[id(value)]
            elif issubclass(type(value), type) and vars(value).get("__module__") == names.get("__name__"):
                _rebind_static_methods(value, replacements)


def _rebind_static_methods(owner: type, replacements: Mapping[int, Any]) -> None:
    for name, member in list(vars(owner).items()):
        if type(member) is staticmethod and id(member.__func__) in replacements:
            with suppress(AttributeError, TypeError):
                setattr(owner, name, staticmethod(replacements[id(member.__func__)]))
