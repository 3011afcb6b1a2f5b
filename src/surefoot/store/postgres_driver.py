"""psycopg, with deadlines that hold even where the server answers nothing at all."""

from __future__ import annotations

import math
import selectors
import time
from collections.abc import Generator
from typing import Any, TypeVar

import psycopg
from psycopg.adapt import Buffer, Loader
from psycopg.conninfo import conninfo_to_dict

T = TypeVar("T")

Error = psycopg.Error
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)
# The URL's own options come first. These notice within seconds that the server's machine is gone.
_DEFAULTS = {
    "application_name": "surefoot",
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 15_000,
}


class Connection(psycopg.Connection[Any]):
    deadline = math.inf  # by time.monotonic, for all statements together
    patience = math.inf  # seconds for each one

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._within_deadline(gen), *args, **options)

    def was_dropped(self) -> bool:
        """Whether the server has ended this idle connection. Unlike a ping, it costs no round trip."""
        if self.closed:
            return True
        with _Selector() as selector:
            selector.register(self.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    def _within_deadline(self, exchange: Generator[Any, Any, T]) -> Generator[Any, Any, T]:
        deadline = min(self.deadline, time.monotonic() + self.patience)
        try:
            wanted = next(exchange)
            while True:
                # Only silence counts: an answer that has arrived is taken, however late we come to it.
                if not (ready := (yield wanted)) and time.monotonic() > deadline:
                    self.pgconn.finish()
                    raise psycopg.OperationalError("it did not answer in time")
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result


class _Number(Loader):
    """A sum of integers is a `numeric`, which would otherwise arrive as a Decimal."""

    def load(self, data: Buffer) -> float:
        digits = bytes(data)
        return int(digits) if digits.lstrip(b"-").isdigit() else float(digits)


def read_url(url: str) -> dict[str, Any]:
    """Raises Error, whose text may quote the password."""
    return _DEFAULTS | conninfo_to_dict(url)


def connect(parameters: dict[str, Any], timeout: float, **options: Any) -> Connection:
    given: dict[str, Any] = {"connect_timeout": math.ceil(timeout)} | parameters | {"client_encoding": "utf8"}
    connection = Connection.connect(autocommit=True, **given, **options)
    connection.adapters.register_loader("numeric", _Number)
    connection.patience = timeout
    # Compiling a query takes longer than any of ours runs.
    connection.execute("SET jit = off")
    return connection
