"""What an eval needs in order to resume, and to say what its figures leave out."""

from __future__ import annotations

import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, insert, select, update

from surefoot.errors import InputError
from surefoot.privacy.credentials import scrub
from surefoot.privacy.redaction import Redactor
from surefoot.records import Guideline, Json, Situation
from surefoot.store.database import Database, chunks, upsert
from surefoot.store.runs import RunFilter
from surefoot.store.tables import attempts, evaluations, matches, pins, probes, runs, steps
from surefoot.text import well_formed


@dataclass(slots=True)
class Evaluation:
    experiment: str
    planned: int
    setup: Json
    baseline: Json | None = None  # the commonest expected answer, and the tasks that it passes and fails
    revision: int | None = None
    created_at: float = field(default_factory=time.time)


class Attempt(NamedTuple):
    """An eval's run. The fields from `task` on are None if it never reached the store."""

    run_id: str
    answered: bool
    bypassed: bool
    verbatim: bool | None
    metrics: dict[str, float] | None
    grader_error: str | None
    task: str | None
    arm: str | None
    error: str | None
    passed: bool | None
    pruned_at: float | None

    @property
    def ungraded(self) -> bool:
        return self.error is None and self.passed is None


_HEAD = select(*(evaluations.c[name] for name in Evaluation.__slots__))
_ATTEMPTS = select(*(attempts.c[name] if name in attempts.c else runs.c[name] for name in Attempt._fields))


class Evaluations:
    def __init__(self, database: Database, redactor: Redactor) -> None:
        self._database = database
        self._redactor = redactor

    def get(self, experiment: str) -> Evaluation | None:
        with self._database.read() as connection:
            row = connection.execute(_HEAD.where(evaluations.c.experiment == well_formed(experiment))).first()
        return None if row is None else Evaluation(*row)

    def names(self) -> list[str]:
        """Oldest first."""
        with self._database.read() as connection:
            query = select(evaluations.c.experiment).order_by(evaluations.c.created_at)
            return list(connection.scalars(query))

    def save(self, evaluation: Evaluation, tasks: Json) -> None:
        """One that exists keeps its age and its frozen guidelines."""
        changing = {name: getattr(evaluation, name) for name in ("planned", "setup", "baseline")}
        if baseline := evaluation.baseline:
            changing["baseline"] = baseline | {"answer": self._redactor.text(baseline["answer"])}
        if any(self._redactor.label(name) != name for name in tasks):
            raise InputError(
                "`redact.labels` would change a task's id, by which an eval resumes. Rename the task."
            )
        changing["tasks"] = {name: self._redactor.task(about) for name, about in tasks.items()}
        first = changing | {"experiment": evaluation.experiment, "created_at": evaluation.created_at}
        with self._database.write() as connection:
            connection.execute(
                upsert(evaluations).values(first).on_conflict_do_update(["experiment"], set_=changing)
            )

    def tasks(self, experiment: str) -> Json:
        """By id: what a judge needs to know of each."""
        with self._database.read() as connection:
            query = select(evaluations.c.tasks).where(evaluations.c.experiment == experiment)
            return connection.scalar(query) or {}

    def freeze(self, experiment: str, revision: int, guidelines: Sequence[Guideline]) -> None:
        copies = [asdict(guideline) for guideline in guidelines]
        for situation in (each for copy in copies for each in copy["situations"]):
            situation["vector"] = situation["vector"] and b64encode(situation["vector"]).decode()
        with self._database.write() as connection:
            this = evaluations.c.experiment == experiment
            connection.execute(update(evaluations).where(this).values(revision=revision, guidelines=copies))

    def frozen(self, experiment: str) -> list[Guideline]:
        with self._database.read() as connection:
            query = select(evaluations.c.guidelines).where(evaluations.c.experiment == experiment)
            copies = connection.scalar(query) or []
        for copy in copies:
            copy["situations"] = [
                Situation(**each | {"vector": each["vector"] and b64decode(each["vector"])})
                for each in copy["situations"]
            ]
        return [Guideline(**copy) for copy in copies]

    def attempts(self, experiment: str) -> list[Attempt]:
        joined = attempts.outerjoin(runs, runs.c.id == attempts.c.run_id)
        query = _ATTEMPTS.select_from(joined).where(attempts.c.experiment == experiment)
        with self._database.read() as connection:
            return list(map(Attempt._make, connection.execute(query.order_by(runs.c.started_at))))

    def attempts_among(self, only: RunFilter) -> list[Attempt]:
        query = _ATTEMPTS.select_from(attempts.join(runs, runs.c.id == attempts.c.run_id))
        with self._database.read() as connection:
            return list(map(Attempt._make, connection.execute(query.where(*only.conditions()))))

    def injected(self, only: RunFilter) -> dict[str, int]:
        """By arm, how many of the evals' runs were given a guideline."""
        return self._count(exists().where(pins.c.run_id == runs.c.id), only)

    def cut_off(self, only: RunFilter) -> dict[str, int]:
        """By arm, how many of the evals' runs ended on a model call that failed."""
        last = select(steps.c.status).where(steps.c.run_id == runs.c.id).order_by(steps.c.started_at.desc())
        return self._count(last.limit(1).scalar_subquery() == "error", only)

    def _count(self, condition: ColumnElement[bool], only: RunFilter) -> dict[str, int]:
        query = select(runs.c.arm, func.count()).join(attempts, attempts.c.run_id == runs.c.id)
        with self._database.read() as connection:
            rows = connection.execute(query.where(condition, *only.conditions()).group_by(runs.c.arm))
            return {row[0]: row[1] for row in rows}

    def begin(self, experiment: str, run_id: str) -> None:
        """Before the run is opened, so that no kill leaves a run that is not known to be partial."""
        with self._database.write() as connection:
            row = {"run_id": run_id, "experiment": experiment, "answered": False, "bypassed": False}
            connection.execute(insert(attempts), row)

    def answered(self, run_id: str, answer: str, *, bypassed: bool, metrics: dict[str, float]) -> None:
        verbatim = self._redactor.text(well_formed(answer)) == answer
        self._change(run_id, answered=True, bypassed=bypassed, verbatim=verbatim, metrics=metrics or None)

    def grader_failed(self, run_id: str, why: str) -> None:
        self._change(run_id, grader_error=self._redactor.text(scrub(well_formed(why))))

    def discard(self, run_ids: Sequence[str]) -> None:
        """Remove runs, with all that was recorded in them."""
        with self._database.write() as connection:
            for ids in chunks(run_ids):
                their_steps = select(steps.c.id).where(steps.c.run_id.in_(ids))
                connection.execute(delete(probes).where(probes.c.step_id.in_(their_steps)))
                for table in (steps, pins, matches, attempts):
                    connection.execute(delete(table).where(table.c.run_id.in_(ids)))
                connection.execute(delete(runs).where(runs.c.id.in_(ids)))

    def _change(self, run_id: str, **values: object) -> None:
        with self._database.write() as connection:
            connection.execute(update(attempts).where(attempts.c.run_id == run_id).values(values))
