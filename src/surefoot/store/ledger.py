"""What Surefoot's own model calls have spent, by UTC day and purpose."""

from __future__ import annotations

from datetime import UTC, datetime

from sqlalchemy import Connection, func, select

from surefoot.records import Purpose, Spending
from surefoot.store.database import Database, upsert
from surefoot.store.tables import spending

_BUDGETED: tuple[Purpose, ...] = ("probe", "learn", "trial")
_BUDGET = ("budget",)
_SUMS = (
    func.coalesce(func.sum(spending.c.calls), 0),
    func.coalesce(func.sum(spending.c.tokens), 0),
    func.sum(spending.c.cost),
)


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def reserve(self, purpose: Purpose, calls: int, *, max_calls: int | None, max_cost: float | None) -> bool:
        """Count calls before they are made, unless today's limits forbid them. Atomic across processes."""
        with self._database.write(about=_BUDGET) as connection:
            spent = _budgeted_today(connection)
            if max_calls is not None and spent.calls + calls > max_calls:
                return False
            if max_cost is not None and (spent.cost or 0) >= max_cost:
                return False
            _add(connection, purpose, Spending(calls))
        return True

    def add(self, purpose: Purpose, spent: Spending) -> None:
        """Add what calls turned out to use. Negative `calls` hands back part of a reservation."""
        with self._database.write(about=_BUDGET) as connection:
            _add(connection, purpose, spent)

    def today(self) -> Spending:
        """What counts against today's budget."""
        with self._database.read() as connection:
            return _budgeted_today(connection)

    def by_purpose(self) -> dict[Purpose, Spending]:
        with self._database.read() as connection:
            rows = connection.execute(select(spending.c.purpose, *_SUMS).group_by(spending.c.purpose))
            return {purpose: Spending(*sums) for purpose, *sums in rows}


def _day() -> str:
    return datetime.now(UTC).date().isoformat()


def _budgeted_today(connection: Connection) -> Spending:
    query = select(*_SUMS).where(spending.c.day == _day(), spending.c.purpose.in_(_BUDGETED))
    return Spending(*connection.execute(query).one())


def _add(connection: Connection, purpose: Purpose, spent: Spending) -> None:
    sums = {"calls": spending.c.calls + spent.calls, "tokens": spending.c.tokens + spent.tokens}
    if spent.cost is not None:
        sums["cost"] = func.coalesce(spending.c.cost, 0) + spent.cost
    first = {
        "day": _day(),
        "purpose": purpose,
        "calls": spent.calls,
        "tokens": spent.tokens,
        "cost": spent.cost,
    }
    connection.execute(upsert(spending).values(first).on_conflict_do_update(["day", "purpose"], set_=sums))
