"""Logs and counters. Neither touches the host's logging set-up."""

import logging
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import structlog

from surefoot import forks
from surefoot.background import Cooldown
from surefoot.privacy.credentials import describe_error

# Our own processors over the standard logger, so the host's handlers and levels apply and
# structlog's global configuration is neither read nor changed.
log: structlog.stdlib.BoundLogger = structlog.wrap_logger(
    logging.getLogger("surefoot"),
    processors=[
        structlog.stdlib.filter_by_level,
        structlog.processors.KeyValueRenderer(key_order=["event"]),
    ],
    wrapper_class=structlog.stdlib.BoundLogger,
    context_class=dict,
    cache_logger_on_first_use=True,
)

_REPEAT_WARNING_SECONDS = 30


class Counters:
    """What one pipeline did, dropped and skipped. Names and reasons come from a fixed vocabulary."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, str]] = Counter()
        self._quiet: dict[tuple[str, str], Cooldown] = defaultdict(Cooldown)
        self._warned: dict[tuple[str, str], tuple[float, dict[str, Any]]] = {}
        self._lock = forks.lock()  # a discarded stream may be recorded from inside any allocation

    def add(self, name: str, reason: str = "", amount: int = 1) -> None:
        with self._lock:
            self._counts[name, reason] += amount

    def snapshot(self) -> dict[tuple[str, str], int]:
        with self._lock:
            return dict(self._counts)

    def warn(self, name: str, reason: str, amount: int = 1, **details: Any) -> None:
        """Count a problem and log it, though not once a request while it lasts."""
        self.add(name, reason, amount)
        self._warned[name, reason] = time.monotonic(), details
        if not (quiet := self._quiet[name, reason]).seconds_left:
            quiet.start(_REPEAT_WARNING_SECONDS)
            log.warning(f"surefoot {name}", reason=reason, so_far=self._counts[name, reason], **details)

    def warned_within(self, seconds: float) -> dict[tuple[str, str], dict[str, Any]]:
        """The latest details of each recent problem."""
        since = time.monotonic() - seconds
        return {key: details for key, (at, details) in self._warned.copy().items() if at > since}

    def failed(self, part: str, error: BaseException) -> None:
        self.warn("failures", part, error=describe_error(error))

    def guard(self, part: str) -> "_Guard":
        """Run a block of our own whose failure must not reach the agent."""
        return _Guard(self, part)


@dataclass(slots=True)
class _Guard:
    """A class, since every call passes several and a generator costs three times as much."""

    counters: Counters
    part: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            self.counters.failed(self.part, error)
        return isinstance(error, Exception)
