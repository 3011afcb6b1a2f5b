"""What every grader is given, and what it gives back."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict

from surefoot import jsonio
from surefoot.config import Settings
from surefoot.records import Outcome
from surefoot.store import Store


class GraderError(Exception):
    """The grader failed, which says nothing about the answer."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    input: str
    expected: Any = None
    folder: Path | None = None  # as the run left it
    repo: Path | None = None


@dataclass(frozen=True, slots=True)
class Services:
    """Without `store`, only graders that call no model work."""

    settings: Settings | None = None
    store: Store | None = None
    stopping: threading.Event = field(default_factory=threading.Event)


class Grader(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    # It costs nothing and has no side effect, so the null baseline can use it.
    mechanical: ClassVar[bool] = False

    def check(self, expected: Any) -> None:
        """Raises ValueError if it could not grade a task with this expected value."""

    def grade(self, answer: Answer, services: Services) -> Outcome:
        """Raises GraderError or StoppedError."""
        raise NotImplementedError

    def ideal(self, expected: Any) -> str | None:
        """An answer that passes, where the expected value is one."""
        return None


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else jsonio.dumps(value).decode()
