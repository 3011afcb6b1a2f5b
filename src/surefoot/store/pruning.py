"""Deletes what runs said, with all that nothing else uses. Their rows stay, for the reports' counts."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, Table, bindparam, case, delete, exists, func, or_, select, update

from surefoot.records import PRUNED
from surefoot.store.contents import split_ids
from surefoot.store.database import Database, chunks
from surefoot.store.quotations import remove_quotations
from surefoot.store.summaries import stated_figures
from surefoot.store.tables import attempts, contents, histories, pins, probes, runs, steps

# Each transaction reads every step's references once, and other writers wait meanwhile.
_RUNS_AT_ONCE = 20_000
_PAGE = 20_000
_OWN_CONTENTS = (
    steps.c.setup,
    steps.c.system,
    steps.c.tools,
    steps.c.injections,
    steps.c.steadied,
    steps.c.replies,
)
_HAS_CONTENT = or_(
    runs.c.pruned_at.is_(None),
    runs.c.note.is_not(None),
    runs.c.answer.is_not(None),
    runs.c.error != PRUNED,
    exists().where(steps.c.run_id == runs.c.id),
)


@dataclass(slots=True)
class Pruned:
    runs: int = 0
    steps: int = 0
    contents: int = 0  # distinct messages, replies, prompts and tool lists
    situations: int = 0
    # Guidelines in use, or awaiting approval, whose own words were learned from these runs.
    guidelines: list[str] = field(default_factory=list)


class Pruning:
    def __init__(self, database: Database) -> None:
        self._database = database

    def idle_since(self, moment: float) -> list[str]:
        """Ids of the runs that still have content, and no step or end after `moment`. Oldest first."""
        later_step = exists().where(steps.c.run_id == runs.c.id, steps.c.started_at >= moment)
        ended = func.coalesce(runs.c.ended_at, runs.c.started_at)
        query = select(runs.c.id).where(runs.c.started_at < moment, ended < moment, ~later_step, _HAS_CONTENT)
        with self._database.read() as connection:
            return list(connection.scalars(query.order_by(runs.c.started_at)))

    def preview(self, run_ids: Sequence[str]) -> Pruned:
        """What `prune` would delete. Takes no lock."""
        with self._database.read() as connection:
            doomed = _steps_of(connection, run_ids)
            situations, guidelines = remove_quotations(connection, set(run_ids), doomed, dry_run=True)
            return Pruned(
                len(run_ids), len(doomed), len(_unused(connection, doomed)[0]), situations, guidelines
            )

    def prune(self, run_ids: Sequence[str]) -> Pruned:
        """Excludes every other writer, since one could be about to refer to a content that looks unused."""
        total = Pruned()
        for batch in chunks(run_ids, _RUNS_AT_ONCE):
            with self._database.write(durable=True) as connection:
                if not self._database.remote:
                    connection.exec_driver_sql("PRAGMA secure_delete = ON")
                doomed = _steps_of(connection, batch)
                unused_contents, unused_histories = _unused(connection, doomed)
                situations, guidelines = remove_quotations(connection, set(batch), doomed, dry_run=False)
                for ids in chunks(batch):
                    _empty_runs(connection, ids)
                connection.execute(delete(probes).where(~exists().where(steps.c.id == probes.c.step_id)))
                _delete(connection, histories, unused_histories)
                _delete(connection, contents, unused_contents)
            total.runs += len(batch)
            total.steps += len(doomed)
            total.contents += len(unused_contents)
            total.situations += situations
            total.guidelines = list(dict.fromkeys(total.guidelines + guidelines))
        return total

    def erase(self, *, compact: bool) -> bool:
        """Clear deleted rows out of SQLite's files. False where a long reader keeps them in the log.

        To `compact` is to rewrite the file, which also drops copies left by earlier updates.
        """
        if self._database.remote:
            return True
        with self._database.read() as connection:
            connection.exec_driver_sql("PRAGMA busy_timeout = 5000")
            if compact:
                connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]


def _steps_of(connection: Connection, run_ids: Sequence[str]) -> set[str]:
    query = select(steps.c.id)
    return {id for ids in chunks(run_ids) for id in connection.scalars(query.where(steps.c.run_id.in_(ids)))}


def _unused(connection: Connection, doomed: set[str]) -> tuple[set[bytes], set[bytes]]:
    """The contents and histories that only these steps use, or nothing does.

    Everything starts out as unused, so that what a discarded eval or a repeated probe left goes too.
    """
    used: set[bytes] = set()
    tips: set[bytes] = set()
    for step_id, tip, *own in _rows(connection, select(steps.c.id, steps.c.history, *_OWN_CONTENTS)):
        if step_id not in doomed:
            tips.add(tip)
            used.update(own)
            if len(own[-1]) != len(own[0]):  # several replies
                used.update(split_ids(own[-1]))
    of_steps = select(probes.c.step_id, probes.c.samples).join(steps, steps.c.id == probes.c.step_id)
    for step_id, samples in _rows(connection, of_steps):
        if step_id not in doomed:
            used.update(split_ids(samples))
    links = {link: (before, message) for link, before, message in _rows(connection, select(histories))}
    for tip in tips:
        while tip in links:
            tip, message = links.pop(tip)
            used.add(message)
    return {id for (id,) in _rows(connection, select(contents.c.id)) if id not in used}, set(links)


def _rows(connection: Connection, query: Select[Any]) -> Iterator[Any]:
    """A page at a time, by the first column."""
    key = query.selected_columns[0]
    page = first = query.order_by(key).limit(_PAGE)
    while rows := connection.execute(page).all():
        yield from rows
        page = first.where(key > rows[-1][0])


def _empty_runs(connection: Connection, ids: Sequence[str]) -> None:
    figures = [{"run": id, **stated} for id, stated in stated_figures(connection, ids).items()]
    if figures:
        connection.execute(update(runs).where(runs.c.id == bindparam("run")), figures)
    # A run with an error counts as a failure, so the fact of it stays.
    error = case((runs.c.error.is_not(None), PRUNED))
    emptied = {"note": None, "answer": None, "error": error, "pruned_at": time.time()}
    connection.execute(update(runs).where(runs.c.id.in_(ids)).values(emptied))
    failed_grader = attempts.c.run_id.in_(ids) & attempts.c.grader_error.is_not(None)
    connection.execute(update(attempts).where(failed_grader).values(grader_error=PRUNED))
    for table in (steps, pins):
        connection.execute(delete(table).where(table.c.run_id.in_(ids)))


def _delete(connection: Connection, table: Table, ids: Iterable[bytes]) -> None:
    for chunk in chunks(sorted(ids)):
        connection.execute(delete(table).where(table.c.id.in_(chunk)))
