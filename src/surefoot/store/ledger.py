"""What Surefoot's own model calls have spent, by UTC day and purpose."""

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
    def reserve(self, purpose: Purpose, calls: int, *, max_calls: int | None, max_cost: float | None) -> bool:
        """Count calls before they are made, unless today's limits forbid them. Atomic across processes."""
        with self._database.write(about=_BUDGET) as connection:
            spent = Spending(*connection.execute(_budgeted_today()).one())
            if max_calls is not None and spent.calls + calls > max_calls:
                return False
            if max_cost is not None and (spent.cost or 0) >= max_cost:
                return False
            connection.execute(_addition(purpose, Spending(calls)))
        return True

    def add(self, purpose: Purpose, spent: Spending) -> None:
        """Add what calls turned out to use. Negative `calls` hands back part of a reservation."""
        self._write(_addition(purpose, spent), about=_BUDGET)

    def today(self) -> Spending:
        """What counts against today's budget."""
        return Spending(*self._rows(_budgeted_today())[0])

    def by_purpose(self) -> dict[Purpose, Spending]:
        rows = self._rows(select(spending.c.purpose, *_SUMS).group_by(spending.c.purpose))
        return {purpose: Spending(*sums) for purpose, *sums in rows}


def _day() -> str:
    return datetime.now(UTC).date().isoformat()


def _budgeted_today() -> Executable:
    return select(*_SUMS).where(spending.c.day == _day(), spending.c.purpose.in_(_BUDGETED))


def _addition(purpose: Purpose, spent: Spending) -> Executable:
    sums = {"calls": spending.c.calls + spent.calls, "tokens": spending.c.tokens + spent.tokens}
    if spent.cost is not None:
        sums["cost"] = func.coalesce(spending.c.cost, 0) + spent.cost
    return upsert(spending, sums).values(day=_day(), purpose=purpose, **asdict(spent))
