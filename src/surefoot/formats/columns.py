"""A run's task, arm and outcome, read from a row by Surefoot's names or by the ones that flags give."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from surefoot.errors import InputError
from surefoot.files import Record, Row, Source, column_key, values
from surefoot.formats.base import Found, Options, new_run, unpacked
from surefoot.protocols.values import as_object
from surefoot.records import CONTROL, GUIDED, Outcome, Run, Trajectory

# Names that often hold an outcome. They are offered, never guessed at.
_LIKE_PASSED = ("pass", "success", "correct", "resolved", "solved", "outcome", "reward", "score", "result")


class Columns:
    """Reads the rows of one file."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._options = source, options
        self._unseen = {*options.columns.values(), *options.tag_columns}
        self._arms: dict[str, str] = {}
        self._graded = False
        self._offer: str | None = None

    def run(self, row: Row) -> Run:
        column = self._options.column
        self._unseen = {name for name in self._unseen if not row.has(name)}
        model = row.get("model")
        run = new_run(
            task=row.name(column("task")),
            arm=self._arm(row),
            tags=self._tags(row),
            outcome=self._outcome(row),
            model=model.strip() or None if isinstance(model, str) else None,
            answer=row.text(column("answer")),
            cost=row.number(column("cost"), unit="money"),
            seconds=row.number(column("seconds"), unit="seconds"),
        )
        if not run.passed:
            run.error = _crash(row)
        if run.cost is not None and (sign := values.foreign_currency(row.get(column("cost")))):
            self._source.note(
                f"{self._source.name} has costs in {sign}. Reports show them as $, unconverted."
            )
        return run

    def finish(self) -> None:
        if self._unseen:
            raise InputError(f"{self._source.name}: no record has {min(self._unseen)!r}. Check the name.")
        if self._offer and not self._graded:
            self._source.note(
                f"{self._source.name} has no 'passed', so its runs are ungraded. If {self._offer!r} holds "
                f"the outcome, import it again with --passed-column {self._offer}."
            )

    def _outcome(self, row: Row) -> Outcome | None:
        name = self._options.column("passed")
        if name == "passed" and not row.has(name):
            name = "outcome.passed"  # as in Surefoot's own runs
        if not row.has(name):
            self._offer = self._offer or likely_outcome(list(row.cells))
            return None
        self._graded = True
        cell = row.get(name)
        worded = isinstance(cell, bool) or (isinstance(cell, str) and cell.strip().isalpha())
        if self._options.min_score is not None and not worded:
            score = row.number(name)
            return None if score is None else self._options.outcome(score)
        try:
            passed = row.verdict(name)
        except InputError as error:
            scored = type(cell) in (int, float) or (isinstance(cell, str) and cell[:1].isdigit())
            raise InputError(f"{error} For scores, add --min-score.") if scored else error from None
        return None if passed is None else Outcome(passed)

    def _arm(self, row: Row) -> str:
        arm = row.name(self._options.column("arm"))
        if arm is None or self._options.arm:
            return CONTROL
        key = values.folded(arm).rstrip(".")
        if key in (CONTROL, GUIDED):
            return key
        if len(self._arms) < 1000 and (other := self._arms.setdefault(key, arm)) != arm:
            self._source.note(f"{self._source.name}: {other!r} and {arm!r} are counted as two arms.")
        return arm

    def _tags(self, row: Row) -> tuple[str, ...]:
        listed = row.get("tags")
        tags = [tag for tag in listed if isinstance(tag, str)] if isinstance(listed, list) else []
        named = ((column, row.name(column)) for column in self._options.tag_columns)
        return (*tags, *(f"{column}={value}" for column, value in named if value is not None))


def read_each(
    build: Callable[[Record, Source, Columns], Trajectory],
    source: Source,
    records: Iterable[Record],
    options: Options,
) -> Iterator[Found]:
    """The `read` of a format in which a record is a run."""
    columns = Columns(source, options)
    for record in unpacked(records):
        yield Found(record, partial(build, record, source, columns))
    columns.finish()


def numbers_in(record: Record, given: object) -> dict[str, float]:
    """An object's values, such as rewards or metrics. One that is not a number is an error."""
    read = {name: Row(record, {column_key(name): v}).number(name) for name, v in as_object(given).items()}
    return {name: value for name, value in read.items() if value is not None}


def likely_outcome(names: list[str]) -> str | None:
    return next((name for like in _LIKE_PASSED for name in names if like in name), None)


def _crash(row: Row) -> str | None:
    """A number under `error` is more likely a measurement than a crash."""
    error = row.get("error")
    if not error or values.is_missing(error) or type(error) in (int, float):
        return None
    if isinstance(error, str) and (
        values.folded(error) in ("false", "no") or not any(map(str.isalpha, error))
    ):
        return None
    return row.text("error")
