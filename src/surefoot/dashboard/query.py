"""What a page's address says."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time
from typing import Generic, NamedTuple, TypeVar
from urllib.parse import urlencode

from surefoot.errors import InputError
from surefoot.reports.build import MAX_K
from surefoot.store import RunFilter
from surefoot.text import shorten, suggestion, well_formed

T = TypeVar("T")

# These choose the runs and figures, and follow the reader from page to page.
SCOPE = ("k", "agent", "experiment", "since", "baseline", "candidate")


class NotFoundError(InputError):
    """An address that names something which the store does not hold."""


class BadValueError(InputError):
    """A value in an address that cannot be used. A page can still be shown without it."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Scope(NamedTuple):
    """The arguments of `build_report`."""

    k: int
    only: RunFilter
    baseline: str | None = None
    candidate: str | None = None


class Paged(NamedTuple, Generic[T]):
    items: Sequence[T]
    number: int
    pages: int
    start: int  # of the first item, from 0
    total: int


class Query:
    def __init__(self, path: str, values: Mapping[str, str]) -> None:
        self.path = path
        self.values = {name: value for name, value in values.items() if value}

    def get(self, name: str) -> str | None:
        return self.values.get(name)

    def without(self, *names: str) -> "Query":
        return Query(self.path, {name: value for name, value in self.values.items() if name not in names})

    def whole(self, name: str, default: int) -> int:
        given = self.values.get(name, str(default))
        if not (given.isascii() and given.isdecimal() and len(given) < 10 and int(given)):
            raise BadValueError(name, f"{name} must be a whole number from 1 up, not {shorten(given, 40)!r}.")
        return int(given)

    def choice(self, name: str, known: Sequence[str]) -> str:
        """The first is the default."""
        given = self.values.get(name, known[0])
        if given not in known:
            raise BadValueError(
                name, f"There is no {name} {shorten(given, 40)!r}. {suggestion(given[:40], known)}"
            )
        return given

    def scope(self) -> Scope:
        day = self.get("since") or ""
        try:
            since = datetime.combine(date.fromisoformat(day), time(), UTC).timestamp() if day else None
        except ValueError:
            raise BadValueError(
                "since", f"since must be a date such as 2026-03-01, not {shorten(day, 40)!r}."
            ) from None
        only = RunFilter(agent=self.get("agent"), experiment=self.get("experiment"), since=since)
        if (k := self.whole("k", 5)) > MAX_K:
            raise BadValueError("k", f"k must be a whole number from 1 to {MAX_K}, not {k}.")
        return Scope(k, only, self.get("baseline"), self.get("candidate"))

    def paged(self, items: Sequence[T], size: int, *, default: int = 1) -> Paged[T]:
        """A page past the end is the last one, since a list may have shrunk since its link was made."""
        pages = max(math.ceil(len(items) / size), 1)
        number = min(self.whole("page", default), pages)
        start = (number - 1) * size
        return Paged(items[start : start + size], number, pages, start, len(items))

    def link(self, path: str, **values: object) -> str:
        """Another page in the same scope. Links are relative, so they work below a reverse proxy's prefix."""
        return address(path, {name: self.values.get(name) for name in SCOPE} | values)

    def changed(self, **values: object) -> str:
        return address(self.path, self.values | {"page": None, "step": None} | values)


def address(path: str, values: Mapping[str, object]) -> str:
    pairs = [(name, well_formed(str(value))) for name, value in values.items() if value is not None]
    return f"./{path}?{urlencode(pairs)}" if pairs else f"./{path}"
