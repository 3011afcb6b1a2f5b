"""Surefoot's exceptions. Each message says what happened, where, and what to do."""


class SurefootError(Exception):
    """Base of every error that Surefoot raises. The CLI prints these without a traceback."""


class InputError(SurefootError, ValueError):
    """A setting, argument, file or request body that Surefoot cannot use."""


class ConflictError(InputError):
    """What was to be changed is no longer as its reader saw it."""


class StoreError(SurefootError):
    """The store could not be opened, read or written."""


class BudgetError(SurefootError):
    """Further model calls would pass a spending limit."""


class ModelError(SurefootError):
    """A model that Surefoot itself needs (to probe, learn or embed) failed."""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after  # seconds, where the provider named them
