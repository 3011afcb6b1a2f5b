"""What a report needs of each run, read without loading any conversation."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Select, case, exists, func, null, select

from surefoot.records import Assignment, Json
from surefoot.store.contents import ID_BYTES, ContentReader
from surefoot.store.database import Queries
from surefoot.store.runs import RunFilter
from surefoot.store.steps import select_all_steps
from surefoot.store.tables import probes, runs, steps

_ORDER = (runs.c.started_at, runs.c.id)
_PASSED = case((runs.c.error.is_not(None), False), else_=runs.c.passed)
_NOT_BRIEF = ("model", "tags", "metrics", "answer", "reply", "cost", "seconds", "steps", "tokens")
_PROBED: dict[str, ColumnElement[Any]] = {
    "probed": func.count(probes.c.agreement),
    "agreement": func.avg(probes.c.agreement),
    "reworded": func.count(case(((probes.c.agreement == 1) & (probes.c.wordings > 1), 1))),
}


class RunSummary(NamedTuple):
    """A run, with the figures that it did not state worked out from its steps. None is unknown."""

    id: str
    agent: str
    task: str | None
    arm: str
    experiment: str | None
    model: str | None
    tags: list[str] | None
    assignment: Assignment
    share: float | None
    revision: int | None
    started_at: float
    ambiguous: bool
    degraded: bool
    error: str | None
    passed: bool | None  # False where there is an error
    score: float | None
    metrics: dict[str, float] | None
    answer: str | None
    reply: bytes | None  # names the last step's reply, for `Summaries.replies`
    cost: float | None
    seconds: float | None
    steps: int | None
    tokens: int | None
    probed: int  # steps whose agreement is known
    agreement: float | None  # their mean
    reworded: int = 0  # those whose samples differ in wording alone


class SampledStep(NamedTuple):
    matching: int | None  # samples that make the step's own decision; None if that is unknown
    samples: int
    raised: bool


def _total(amount: ColumnElement[Any]) -> ColumnElement[Any]:
    """The sum over a run's steps, unless one that was answered lacks its part."""
    lacking = func.count(case(((steps.c.status == "ok") & amount.is_(None), 1)))
    return case((lacking > 0, null()), else_=func.sum(amount))


def _query() -> Select[Any]:
    last = steps.alias()
    last_reply = (
        select(last.c.replies)
        .where(last.c.run_id == runs.c.id)
        .order_by(last.c.started_at.desc(), last.c.id.desc())
        .limit(1)
        .scalar_subquery()
    )
    span = func.max(steps.c.started_at + steps.c.seconds) - func.min(steps.c.started_at)
    derived: dict[str, ColumnElement[Any]] = {
        **_PROBED,
        "passed": _PASSED,
        "model": func.coalesce(runs.c.model, func.min(steps.c.model)),
        "reply": case((runs.c.answer.is_(None), last_reply)),
        "cost": func.coalesce(runs.c.cost, _total(steps.c.cost)),
        "seconds": func.coalesce(runs.c.seconds, runs.c.ended_at - runs.c.started_at, span),
        "steps": func.nullif(func.count(steps.c.id), 0),
        "tokens": func.coalesce(runs.c.tokens, _total(steps.c.input_tokens + steps.c.output_tokens)),
    }
    joined = runs.outerjoin(steps, steps.c.run_id == runs.c.id).outerjoin(
        probes, (probes.c.step_id == steps.c.id) & ~probes.c.aimed
    )
    return _select(derived).select_from(joined).group_by(*_ORDER)


def _brief_query() -> Select[Any]:
    """It reaches steps only from their probes, which few have."""
    its = select(steps.c.run_id, *(figure.label(name) for name, figure in _PROBED.items()))
    probed = its.where(steps.c.id == probes.c.step_id, ~probes.c.aimed).group_by(steps.c.run_id)
    found = probed.where(steps.c.id.in_(select(probes.c.step_id).correlate(None))).subquery()
    derived: dict[str, ColumnElement[Any]] = {
        **dict.fromkeys(_NOT_BRIEF, null()),
        **{name: func.coalesce(found.c[name], 0) for name in ("probed", "reworded")},
        "passed": _PASSED,
        "agreement": found.c.agreement,
    }
    return _select(derived).select_from(runs.outerjoin(found, found.c.run_id == runs.c.id))


def _select(derived: Mapping[str, ColumnElement[Any]]) -> Select[Any]:
    columns = (derived[name].label(name) if name in derived else runs.c[name] for name in RunSummary._fields)
    return select(*columns).order_by(*_ORDER)


def stated_figures(connection: Connection, run_ids: Sequence[str]) -> list[Json]:
    """For runs that are about to lose their steps: the figures that a run can state itself."""
    found = map(RunSummary._make, connection.execute(_query().where(runs.c.id.in_(run_ids))))
    return [{"run": run.id, "model": run.model, "cost": run.cost, "seconds": run.seconds} for run in found]


class Summaries(Queries):
    def of(self, only: RunFilter, *, brief: bool = False) -> list[RunSummary]:
        """Oldest first. One statement, so that all the figures are of one moment.

        `brief` is far quicker, and leaves the fields in _NOT_BRIEF unknown.
        """
        query = _brief_query() if brief else _query()
        with self._database.read() as connection:
            return list(map(RunSummary._make, connection.execute(query.where(*only.conditions())).all()))

    def unanswered(self, only: RunFilter) -> set[str]:
        """Ids of the runs with no outcome and no error whose every model call failed."""
        other = steps.alias()
        answered = exists().where(other.c.run_id == runs.c.id, other.c.status != "error")
        failed = select_all_steps(only, runs.c.id).where(steps.c.status == "error", ~answered)
        return set(self._scalars(failed.where(runs.c.passed.is_(None), runs.c.error.is_(None))))

    def sampled_steps(self, only: RunFilter) -> dict[str, list[SampledStep]]:
        """By run, the answered steps of those picked at random, or of all if every step has a probe."""
        columns = steps.c.run_id, probes.c.matching, func.length(probes.c.samples), probes.c.raised
        query = select_all_steps(only, *columns).outerjoin(probes, probes.c.step_id == steps.c.id)
        query = query.where(steps.c.status == "ok")
        if self._scalars(query.where(probes.c.matching.is_(None)).limit(1)):
            its = steps.alias()
            marked = select(probes.c.step_id).where(probes.c.sampled).correlate(None)
            query = query.where(steps.c.run_id.in_(select(its.c.run_id).where(its.c.id.in_(marked))))
        found = defaultdict(list)
        for run, matching, size, raised in self._rows(query):
            found[run].append(SampledStep(matching, (size or 0) // ID_BYTES, bool(raised)))
        return dict(found)

    def replies(self, names: Iterable[bytes]) -> dict[bytes, Json]:
        """The message behind each `RunSummary.reply`. Of several choices, the first."""
        ids = {name: name[:ID_BYTES] for name in names}
        with self._database.read() as connection:
            contents = ContentReader(connection, ids.values(), ())
        return {name: contents.get(content_id) for name, content_id in ids.items()}
