"""Outcomes in bulk, from a table with `run` and `passed`."""

from __future__ import annotations

from typing import NamedTuple

from surefoot.errors import InputError
from surefoot.files import Source, read_table
from surefoot.records import Outcome
from surefoot.store import Store, UnknownRunError


class Grades(NamedTuple):
    passed: int
    failed: int
    blank: int


def import_outcomes(store: Store, source: Source) -> Grades:
    """Grade every run in the table, or none of them. A blank `passed` leaves its run as it was."""
    outcomes: dict[str, Outcome] = {}
    places: dict[str, str] = {}
    blank = 0
    for row in read_table(source, ["run", "passed"], verdict="passed"):
        run_id, passed = row.name("run"), row.verdict("passed")
        if run_id is None:
            raise row.record.error("its 'run' is blank.")
        if passed is None:
            blank += 1
            continue
        if run_id in outcomes and outcomes[run_id].passed != passed:
            source.note(f"{row.record.where} contradicts {places[run_id]}. The later row stands.")
        outcomes[run_id] = Outcome(passed, row.number("score"), row.text("note"))
        places[run_id] = row.record.where
    if not outcomes and not blank:
        raise InputError(f"{source.name} has no rows.")
    try:
        store.runs.grade(outcomes)
    except UnknownRunError as error:
        raise InputError(f"{places[error.ids[0]]}: {error} No outcome was saved.") from None
    passes = sum(outcome.passed for outcome in outcomes.values())
    return Grades(passes, len(outcomes) - passes, blank)
