"""Deletes what runs said, with all that nothing else uses. Their rows stay, for the reports' counts."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Select, Table, bindparam, case, delete, exists, func, or_, select, update

from surefoot.records import PRUNED, Guideline, Json
from surefoot.store import tables
from surefoot.store.contents import split_ids
from surefoot.store.database import IDS, Queries, chunks, paged, rows_for
from surefoot.store.guidelines import ADVANCE_REVISION, brief
from surefoot.store.summaries import stated_figures
from surefoot.store.tables import attempts, contents, guidelines, histories, probes, runs, situations, steps

# Each transaction reads every step's references once, and other writers wait meanwhile.
_RUNS_AT_ONCE = 20_000
_PAGE = 20_000
_READER_MILLISECONDS = 5000  # how long erasing waits for readers
_REFERENCES = steps.c["id", "history", "setup", "system", "tools", "injections", "steadied", "replies"]
_HAS_CONTENT = or_(
    runs.c.pruned_at.is_(None),
    runs.c.note.is_not(None),
    runs.c.answer.is_not(None),
    runs.c.error != PRUNED,
    exists().where(steps.c.run_id == runs.c.id),
)
_IN_USE = ("active", "candidate")


@dataclass(slots=True)
class Pruned:
    runs: int = 0
    steps: int = 0
    contents: int = 0  # distinct messages, replies, prompts and tool lists
    situations: int = 0
    # Guidelines in use, or awaiting approval, whose own words were learned from these runs.
    guidelines: list[str] = field(default_factory=list)


class Pruning(Queries):
    def idle_since(self, moment: float) -> list[str]:
        """Ids of the runs that still have content, and no step or end after `moment`. Oldest first."""
        later_step = exists().where(steps.c.run_id == runs.c.id, steps.c.started_at >= moment)
        ended = func.coalesce(runs.c.ended_at, runs.c.started_at)
        query = select(runs.c.id).where(runs.c.started_at < moment, ended < moment, ~later_step, _HAS_CONTENT)
        return self._scalars(query.order_by(runs.c.started_at))

    def preview(self, run_ids: Sequence[str]) -> Pruned:
        """What `prune` would delete. Takes no lock."""
        with self._database.read() as connection:
            return _Deletion(connection, run_ids).added_to(Pruned())

    def prune(self, run_ids: Sequence[str]) -> Pruned:
        """Excludes every other writer, since one could be about to refer to a content that looks unused."""
        total = Pruned()
        for batch in chunks(run_ids, _RUNS_AT_ONCE):
            with self._database.write(durable=True) as connection:
                if not self._database.remote:
                    connection.exec_driver_sql("PRAGMA secure_delete = ON")
                deletion = _Deletion(connection, batch)
                deletion.apply()
            total = deletion.added_to(total)
        return total

    def erase(self, *, compact: bool) -> bool:
        """Clear deleted rows out of SQLite's files. False where a long reader keeps them in the log.

        To `compact` is to rewrite the file, which also drops copies left by earlier updates.
        """
        if self._database.remote:
            return True
        with self._database.read() as connection:
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {_READER_MILLISECONDS}")
            if compact:
                connection.exec_driver_sql("VACUUM")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]


class _Deletion:
    """Finds all that holds some runs' words. Nothing changes until `apply`."""

    def __init__(self, connection: Connection, run_ids: Sequence[str]) -> None:
        self._connection = connection
        self._runs = set(run_ids)
        their_steps = select(steps.c.id).where(steps.c.run_id.in_(IDS))
        self._steps = {step_id for (step_id,) in rows_for(connection, their_steps, run_ids)}
        self._contents, self._histories = _unused(connection, self._steps)
        every = connection.execute(select(*situations.c["guideline_id", "position", "step_id", "text"]))
        self._situations = [row for row in every if row.step_id in self._steps and row.text != PRUNED]
        self._guidelines = list(filter(self._quotes, map(brief, connection.execute(select(guidelines)))))

    def added_to(self, total: Pruned) -> Pruned:
        kept = [guideline.id for guideline in self._guidelines if guideline.status in _IN_USE]
        return Pruned(
            total.runs + len(self._runs),
            total.steps + len(self._steps),
            total.contents + len(self._contents),
            total.situations + len(self._situations),
            list(dict.fromkeys(total.guidelines + kept)),
        )

    def apply(self) -> None:
        if self._situations or self._guidelines:
            self._clear_guidelines()
            self._clear_frozen_guidelines()
        for ids in chunks(sorted(self._runs)):
            self._clear_runs(ids)
        self._connection.execute(delete(probes).where(~exists().where(steps.c.id == probes.c.step_id)))
        for table, unused in ((histories, self._histories), (contents, self._contents)):
            for chunk in chunks(sorted(unused)):
                self._connection.execute(delete(table).where(table.c.id.in_(chunk)))

    def _clear_runs(self, ids: Sequence[str]) -> None:
        if figures := stated_figures(self._connection, ids):
            self._connection.execute(update(runs).where(runs.c.id == bindparam("run")), figures)
        # A run with an error counts as a failure, so the fact of it stays.
        error = case((runs.c.error.is_not(None), PRUNED))
        self._update(runs, runs.c.id.in_(ids), note=None, answer=None, error=error, pruned_at=time.time())
        failed_grader = attempts.c.run_id.in_(ids) & attempts.c.grader_error.is_not(None)
        self._update(attempts, failed_grader, grader_error=PRUNED)
        for table in (steps, tables.pins):
            self._connection.execute(delete(table).where(table.c.run_id.in_(ids)))
        self._connection.execute(delete(tables.spans).where(tables.spans.c.trace.in_(ids)))

    def _clear_guidelines(self) -> None:
        """A situation keeps its vector, so that its guideline matches the same steps as before.

        `changed_at` moves on, so that a learner that read a guideline earlier will not write it back.
        """
        versions, now = tables.versions, time.time()
        for guideline_id, position, _, text in self._situations:
            this = (situations.c.guideline_id == guideline_id) & (situations.c.position == position)
            self._update(situations, this, text=PRUNED)
            same = (versions.c.guideline_id == guideline_id) & (versions.c.when == text)
            self._update(versions, same, when=PRUNED)
            self._update(guidelines, guidelines.c.id == guideline_id, changed_at=now)
        for guideline in self._guidelines:
            unused = versions.c.guideline_id == guideline.id
            if guideline.status in _IN_USE:
                unused &= versions.c.version < guideline.version
            self._update(versions, unused, text=PRUNED, when=PRUNED)
            self._update(guidelines, guidelines.c.id == guideline.id, changed_at=now, **_cleared(guideline))
        self._connection.execute(ADVANCE_REVISION)

    def _clear_frozen_guidelines(self) -> None:
        """An eval keeps the guidelines as they were when it began."""
        evaluations = tables.evaluations
        frozen = select(*evaluations.c["experiment", "guidelines"]).where(evaluations.c.revision.is_not(None))
        for experiment, copies in self._connection.execute(frozen).all():
            for copy in copies or ():
                for situation in copy["situations"]:
                    if situation["step_id"] in self._steps:
                        situation["text"] = PRUNED
                if self._quotes(guideline := Guideline(**copy)):
                    copy |= _cleared(guideline)
            self._update(evaluations, evaluations.c.experiment == experiment, guidelines=copies)

    def _quotes(self, guideline: Guideline) -> bool:
        """One that favours a single decision was worded from its first source; later ones only joined it."""
        quoted = guideline.sources[:1] if guideline.decision or guideline.action else guideline.sources
        return any(source["run"] in self._runs for source in quoted)

    def _update(self, table: Table, where: Any, **values: Any) -> None:
        self._connection.execute(update(table).where(where).values(values))


def _cleared(guideline: Guideline) -> Json:
    """New values without the reply that it favours, the wordings tried, or any text that is not in use."""
    values: Json = {"decision": None}
    if trial := guideline.trial:
        tried = [each | {"text": PRUNED} for each in trial.get("attempts", ())]
        values["trial"] = trial | {"attempts": tried}
    if guideline.reason and '"' in guideline.reason:
        values["reason"] = guideline.reason.partition('"')[0] + PRUNED
    if guideline.status not in _IN_USE:
        values |= {"text": PRUNED, "action": None, "conditions": None}
    return values


def _unused(connection: Connection, step_ids: set[str]) -> tuple[set[bytes], set[bytes]]:
    """The contents and histories that only these steps use, or nothing does.

    Everything starts out as unused, so that what a discarded eval or a repeated probe left goes too.
    """

    def scan(query: Select[Any]) -> Iterator[Any]:
        return paged(
            lambda page: connection.execute(page).all(), query, query.selected_columns[0], size=_PAGE
        )

    used: set[bytes] = set()
    heads: set[bytes] = set()
    for step_id, head, *own in scan(select(*_REFERENCES)):
        if step_id not in step_ids:
            heads.add(head)
            used.update(own)
            if len(own[-1]) != len(own[0]):  # several replies
                used.update(split_ids(own[-1]))
    of_steps = select(probes.c.step_id, probes.c.samples).join(steps, steps.c.id == probes.c.step_id)
    for step_id, samples in scan(of_steps):
        if step_id not in step_ids:
            used.update(split_ids(samples))
    links = {link: (before, message) for link, before, message in scan(select(histories))}
    for head in heads:
        while head in links:
            head, message = links.pop(head)
            used.add(message)
    return {id for (id,) in scan(select(contents.c.id)) if id not in used}, set(links)
