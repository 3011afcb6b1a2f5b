"""Surefoot finds where an LLM agent's decisions flip, steadies them, and measures whether that worked."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from surefoot.errors import InputError, ModelError, StoreError, SurefootError

if TYPE_CHECKING:
    from surefoot.decisions.comparison import compare
    from surefoot.wrapper.client import Surefoot

__all__ = ["InputError", "ModelError", "StoreError", "Surefoot", "SurefootError", "compare"]

# Loaded on first use, so that importing the package, or any part of it, stays cheap.
_HOMES = {"Surefoot": "surefoot.wrapper.client", "compare": "surefoot.decisions.comparison"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surefoot' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
