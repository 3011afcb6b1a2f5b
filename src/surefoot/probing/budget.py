"""Holds Surefoot's own model calls to a limit, and keeps their account apart from the agent's."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from surefoot import forks
from surefoot.config import ProbeSettings
from surefoot.errors import BudgetError
from surefoot.probing.backoff import Backoff
from surefoot.records import Purpose, Spending
from surefoot.store.ledger import Ledger, current_day
from surefoot.text import counted


class Left(NamedTuple):
    """What may still be spent. None is no limit. `tokens` limits only calls that have no price."""

    calls: int
    tokens: int | None = None
    cost: float | None = None

    def lacks(self, wanted: Spending) -> str | None:
        """The name of the limit that `wanted` would pass."""
        if wanted.calls > self.calls:
            return "calls"
        if self.cost is not None and (not self.cost or (wanted.cost or 0) > self.cost):
            return "cost"
        if self.tokens is not None and wanted.cost is None and wanted.tokens > self.tokens:
            return "tokens"
        return None


@dataclass(slots=True)
class Reservation:
    """Its holder adds to `used`. The rest is handed back."""

    used: Spending


class Budget:
    """The daily budget or, with `calls`, an allowance for one command in its place."""

    def __init__(
        self, settings: ProbeSettings, ledger: Ledger, *, calls: int | None = None, live: bool = False
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._allowance = calls
        self._lock = forks.lock()
        self.spent = Spending()
        self.backoff = Backoff(live=live)

    def left(self, purpose: Purpose = "trial") -> Left:
        """Probes may not touch the share of the daily budget that is kept for learning and trials."""
        return self._left(purpose, self._ledger.today())

    def calls_left(self, purpose: Purpose = "trial") -> int:
        return self.left(purpose).calls

    def allows(self, purpose: Purpose, wanted: Spending) -> bool:
        return self.left(purpose).lacks(wanted) is None

    def why_stopped(self) -> str | None:
        """Set where today's budget has no room for one more probe like those that it paid for."""
        if not (today := self._ledger.today()).calls:
            return None
        part = self._settings.samples / today.calls
        probe = Spending(self._settings.samples, round(today.tokens * part), today.cost and today.cost * part)
        stops: dict[Purpose, str] = {"trial": "Probes and learning have", "probe": "Probes have"}
        for purpose, what in stops.items():
            if limit := self._left(purpose, today).lacks(probe):
                return f"{what} stopped until midnight UTC. {self._refusal(purpose, limit)}"
        return None

    @contextmanager
    def reserve(self, purpose: Purpose, most: Spending) -> Iterator[Reservation]:
        """Set `most` aside, across processes, while calls are made. Raises BudgetError."""

        def check(today: Spending) -> None:
            if limit := self._left(purpose, today).lacks(most):
                raise BudgetError(self._refusal(purpose, limit))

        day, reservation = current_day(), Reservation(Spending())
        with self._lock:
            self._ledger.reserve(day, purpose, most, check)
            self.spent += Spending(most.calls)
        try:
            yield reservation
        finally:
            with self._lock:
                self.spent += reservation.used + Spending(-most.calls)
                self._ledger.add(purpose, reservation.used + most * -1, day)

    def _left(self, purpose: Purpose, today: Spending) -> Left:
        if self._allowance is not None:
            return Left(self._allowance - self.spent.calls)
        limits = self._settings
        share = 1 - limits.learning_share if purpose == "probe" else 1
        tokens, cost = limits.token_limit, limits.daily_cost
        return Left(
            max(math.ceil(round(limits.daily_calls * share, 6)) - today.calls, 0),
            None if tokens is None else max(round(tokens * share) - today.tokens, 0),
            None if cost is None else max(cost * share - (today.cost or 0), 0),
        )

    def _refusal(self, purpose: Purpose, limit: str) -> str:
        if self._allowance is not None:
            return f"The {counted(self._allowance, 'call')} of --max-calls are used up."
        limits = self._settings
        amount = {
            "calls": counted(limits.daily_calls, "call"),
            "cost": f"${limits.daily_cost or 0:g}",
            "tokens": f"{counted(limits.token_limit or 0, 'token')}, for models with no known price,",
        }[limit]
        kept = purpose == "probe" and limits.learning_share
        why = f"has no room for probes, which leave {kept:.0%} for learning" if kept else "is used up"
        return f"Today's budget of {amount} {why}. Raise probe.daily_{limit}, or pass --max-calls."
