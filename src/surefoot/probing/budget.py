"""Holds Surefoot's own model calls to a limit, and keeps their account apart from the agent's."""

from collections.abc import Sequence

from surefoot import forks
from surefoot.config import ProbeSettings
from surefoot.errors import BudgetError
from surefoot.probing.backoff import Backoff
from surefoot.records import Purpose, Response, Spending
from surefoot.store.ledger import Ledger
from surefoot.text import counted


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

    def calls_left(self) -> int:
        if self._allowance is not None:
            return self._allowance - self.spent.calls
        return max(self._settings.daily_calls - self._ledger.today().calls, 0)

    def reserve(self, purpose: Purpose, calls: int) -> None:
        """Raises BudgetError. A price is known only afterwards, so calls in flight can pass `daily_cost`."""
        limits = self._settings
        with self._lock:
            if self._allowance is not None:
                if calls > self.calls_left():
                    raise BudgetError(f"The {counted(self._allowance, 'call')} of --max-calls are used up.")
                self._ledger.add(purpose, Spending(calls))
            elif not self._ledger.reserve(
                purpose, calls, max_calls=limits.daily_calls, max_cost=limits.daily_cost
            ):
                cost = "" if limits.daily_cost is None else f" or ${limits.daily_cost:g}"
                raise BudgetError(
                    f"Today's budget of {counted(limits.daily_calls, 'call')}{cost} is used up. "
                    "Raise probe.daily_calls and probe.daily_cost, or pass --max-calls."
                )
            self.spent += Spending(calls)

    def settle(self, purpose: Purpose, responses: Sequence[Response], *, unused: int = 0) -> Spending:
        """Enter what reserved calls used, and hand back those that were not made. Returns the entry."""
        spent = Spending(-unused)
        for response in responses:
            usage = response.usage
            spent += Spending(0, usage.input + usage.output if usage else 0, response.cost)
        with self._lock:
            self._ledger.add(purpose, spent)
            self.spent += spent
        return spent
