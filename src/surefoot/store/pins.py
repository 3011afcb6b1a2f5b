"""Injected text, committed before it is first sent."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from sqlalchemy import Row, bindparam, select

from surefoot.records import Pin, Run
from surefoot.store.database import Queries, insert_new
from surefoot.store.runs import save_runs
from surefoot.store.tables import pins

# The agent is waiting, so give up early and inject nothing new.
COMMIT_SECONDS = 1.0

_ADD = insert_new(pins)
_OF_RUN = select(pins).where(pins.c.run_id == bindparam("run_id"))
_AT_ANCHOR = _OF_RUN.where(pins.c.anchor == bindparam("anchor"))


class Pins(Queries):
    def of_run(self, run_id: str) -> list[Pin]:
        return list(map(_pin, self._rows(_OF_RUN, {"run_id": run_id})))

    def commit(self, run: Run, chosen: Sequence[Pin]) -> list[Pin]:
        """Commit pins that share an anchor, and return those that stand: an earlier choice wins.

        A repair is chosen after its step's guidelines, and so stands beside them.
        """
        database = self._database
        with database.urgently(), database.write(wait=COMMIT_SECONDS, about=[run.id]) as connection:
            there = connection.execute(_AT_ANCHOR, {"run_id": run.id, "anchor": chosen[0].anchor})
            is_repair = chosen[0].placement == "repair"
            if earlier := [row for row in there if (row.placement == "repair") == is_repair]:
                return list(map(_pin, earlier))
            # A pin is only read for a guided run, so the run's arm must be as safe as the pin.
            save_runs(connection, [self._redactor.record(run)])
            connection.execute(_ADD, [asdict(pin) for pin in chosen])
        return list(chosen)


def _pin(row: Row[Any]) -> Pin:
    return Pin(row.run_id, row.anchor, row.placement, row.text, tuple(row.guidelines), tuple(row.versions))
