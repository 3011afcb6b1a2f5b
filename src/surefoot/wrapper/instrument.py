"""Reaches an existing agent's LiteLLM calls by replacing the functions wherever they are named."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, ClassVar, Self

from surefoot.pipeline.core import Pipeline
from surefoot.protocols import CHAT, RESPONSES
from surefoot.providers.offline import keep_litellm_offline
from surefoot.wrapper.calls import Function, recorded

_FUNCTIONS = {"completion": CHAT, "acompletion": CHAT, "responses": RESPONSES, "aresponses": RESPONSES}


class Instrumentation:
    """What `Surefoot.instrument` returns. Call `undo`, or use it as a context manager.

    One is in force at a time; a new one replaces it.
    """

    _current: ClassVar[Instrumentation | None] = None
    _lock = threading.RLock()

    def __init__(self, pipeline: Pipeline) -> None:
        keep_litellm_offline()
        import litellm

        self._functions: list[tuple[Function, Function]] = []
        self._methods: dict[str, Function] = {}
        with self._lock:
            if Instrumentation._current is not None:
                Instrumentation._current.undo()
            Instrumentation._current = self
            for name, protocol in _FUNCTIONS.items():
                function, method = getattr(litellm, name), getattr(litellm.Router, name)
                self._functions.append(
                    (function, recorded(pipeline, protocol, function, active=self._in_force))
                )
                # Recording a Router's call as a whole keeps its retries and fallbacks from counting as steps.
                self._methods[name] = method
                setattr(
                    litellm.Router,
                    name,
                    recorded(pipeline, protocol, method, active=self._in_force, method=True),
                )
            _rebind({id(original): patched for original, patched in self._functions})

    def undo(self) -> None:
        import litellm

        with self._lock:
            if self._in_force():
                Instrumentation._current = None
                _rebind({id(patched): original for original, patched in self._functions})
                for name, method in self._methods.items():
                    setattr(litellm.Router, name, method)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()

    def _in_force(self) -> bool:
        """An agent may have kept a patched function where `undo` cannot reach it."""
        return Instrumentation._current is self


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
