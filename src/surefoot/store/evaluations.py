"""What an eval needs in order to resume, and to say what its figures leave out."""

import time
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, delete, exists, func, insert, select, update

from surefoot import jsonio
from surefoot.errors import InputError
from surefoot.privacy.credentials import scrub
from surefoot.records import Guideline, Json, Situation
from surefoot.store.database import Queries, chunks, fields_of, upsert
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
_ITS_RUN = runs.c.id == attempts.c.run_id
_ATTEMPTS = select(*(attempts.c[name] if name in attempts.c else runs.c[name] for name in Attempt._fields))


class Evaluations(Queries):
    def get(self, experiment: str) -> Evaluation | None:
        rows = self._rows(_HEAD.where(evaluations.c.experiment == experiment))
        return Evaluation(*rows[0]) if rows else None

    def names(self) -> list[str]:
        """Oldest first."""
        return self._scalars(select(evaluations.c.experiment).order_by(evaluations.c.created_at))

    def save(self, evaluation: Evaluation, tasks: Json) -> None:
        """One that exists keeps its age and its frozen guidelines."""
        changing = fields_of(evaluation, ("planned", "setup", "baseline"))
        if baseline := evaluation.baseline:
            changing["baseline"] = baseline | {"answer": self._redactor.text(baseline["answer"])}
        if any(self._redactor.label(name) != name for name in tasks):
            raise InputError(
                "`redact.labels` would change a task's id, by which an eval resumes. Rename the task."
            )
        changing["tasks"] = {name: self._redactor.task(about) for name, about in tasks.items()}
        first = changing | fields_of(evaluation, ("experiment", "created_at"))
        self._write(upsert(evaluations, changing).values(first))

    def tasks(self, experiment: str) -> Json:
        """By id: what a judge needs to know of each."""
        return self._scalar(select(evaluations.c.tasks).where(evaluations.c.experiment == experiment)) or {}

    def freeze(self, experiment: str, revision: int, guidelines: Sequence[Guideline]) -> None:
        # Not pydantic's TypeAdapter, whose base64 is the URL-safe kind, where the stored vectors' is not.
        copies = jsonio.copy(list(map(asdict, guidelines)), lambda vector: b64encode(vector).decode())
        this = evaluations.c.experiment == experiment
        self._write(update(evaluations).where(this).values(revision=revision, guidelines=copies))

    def frozen(self, experiment: str) -> list[Guideline]:
        copies = self._scalar(select(evaluations.c.guidelines).where(evaluations.c.experiment == experiment))
        for copy in copies or ():
            copy["situations"] = [
                Situation(**each | {"vector": each["vector"] and b64decode(each["vector"])})
                for each in copy["situations"]
            ]
        return [Guideline(**copy) for copy in copies or ()]

    def attempts(self, experiment: str) -> list[Attempt]:
        query = _ATTEMPTS.outerjoin_from(attempts, runs, _ITS_RUN).where(attempts.c.experiment == experiment)
        return list(map(Attempt._make, self._rows(query.order_by(runs.c.started_at))))

    def attempts_among(self, only: RunFilter) -> list[Attempt]:
        query = _ATTEMPTS.join_from(attempts, runs, _ITS_RUN).where(*only.conditions())
        return list(map(Attempt._make, self._rows(query)))

    def injected(self, only: RunFilter) -> dict[str, int]:
        """By arm, how many of the evals' runs were given a guideline."""
        return self._count(exists().where(pins.c.run_id == runs.c.id), only)

    def cut_off(self, only: RunFilter) -> dict[str, int]:
        """By arm, how many of the evals' runs ended on a model call that failed."""
        last = select(steps.c.status).where(steps.c.run_id == runs.c.id).order_by(steps.c.started_at.desc())
        return self._count(last.limit(1).scalar_subquery() == "error", only)

    def _count(self, condition: ColumnElement[bool], only: RunFilter) -> dict[str, int]:
        query = select(runs.c.arm, func.count()).join(attempts, _ITS_RUN).where(condition, *only.conditions())
        return dict(self._rows(query.group_by(runs.c.arm)))

    def begin(self, experiment: str, run_id: str) -> None:
        """Before the run is opened, so that no kill leaves a run that is not known to be partial."""
        row = {"run_id": run_id, "experiment": experiment, "answered": False, "bypassed": False}
        self._write(insert(attempts).values(row))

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
        self._write(update(attempts).where(attempts.c.run_id == run_id).values(values))
