"""What Surefoot's own model calls have spent, by UTC day and purpose."""

from collections.abc import Callable
from dataclasses import asdict
from datetime import UTC, datetime

from sqlalchemy import Executable, func, select

from surefoot.records import Purpose, Spending
from surefoot.store.database import Queries, upsert
from surefoot.store.tables import spending

_BUDGETED: tuple[Purpose, ...] = ("probe", "learn", "trial")
_BUDGET = ("budget",)
_SUMS = (
    func.coalesce(func.sum(spending.c.calls), 0),
    func.coalesce(func.sum(spending.c.tokens), 0),
    func.sum(spending.c.cost),
)


class Ledger(Queries):
    def reserve(self, day: str, purpose: Purpose, most: Spending, check: Callable[[Spending], None]) -> None:
        """Count calls before they are made, unless `check` raises at the day's sums. Atomic."""
        with self._database.write(about=_BUDGET) as connection:
            check(Spending(*connection.execute(_budgeted(day)).one()))
            connection.execute(_addition(day, purpose, most))

    def add(self, purpose: Purpose, spent: Spending, day: str | None = None) -> None:
        """Add what calls turned out to use. Negative amounts hand back part of that day's reservation."""
        self._write(_addition(day or current_day(), purpose, spent), about=_BUDGET)

    def today(self) -> Spending:
        """What counts against today's budget."""
        return Spending(*self._rows(_budgeted(current_day()))[0])

    def by_purpose(self) -> dict[Purpose, Spending]:
        rows = self._rows(select(spending.c.purpose, *_SUMS).group_by(spending.c.purpose))
        return {purpose: Spending(*sums) for purpose, *sums in rows}


def current_day() -> str:
    return datetime.now(UTC).date().isoformat()


def _budgeted(day: str) -> Executable:
    return select(*_SUMS).where(spending.c.day == day, spending.c.purpose.in_(_BUDGETED))


def _addition(day: str, purpose: Purpose, spent: Spending) -> Executable:
    sums = {"calls": spending.c.calls + spent.calls, "tokens": spending.c.tokens + spent.tokens}
    if spent.cost is not None:
        sums["cost"] = func.coalesce(spending.c.cost, 0) + spent.cost
    return upsert(spending, sums).values(day=day, purpose=purpose, **asdict(spent))
