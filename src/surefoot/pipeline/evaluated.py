"""How an eval tells the wrapper which run the calls of an agent's function belong to."""

import asyncio
from contextvars import ContextVar
from dataclasses import dataclass

from surefoot.pipeline.core import Pipeline
from surefoot.records import Run


@dataclass(slots=True)
class Evaluated:
    """The run in which an eval is calling a function. It takes every call, whichever `Surefoot` makes it."""

    pipeline: Pipeline
    run: Run
    abandoned: bool = False

    def check(self) -> None:
        """A thread cannot be killed, but it can be kept from paying for more calls."""
        if self.abandoned:
            raise asyncio.CancelledError


evaluated: ContextVar[Evaluated | None] = ContextVar("surefoot_evaluated", default=None)
