"""What every format is given, and what it gives back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from surefoot.errors import InputError
from surefoot.files import Record, Source
from surefoot.files.json_records import parse_json
from surefoot.records import Json, Outcome, Run, Trajectory
from surefoot.text import shorten

# A time that the file does not give. It becomes the time of the import.
UNTIMED = 0.0
LATEST_TIME = 1e10
# tau-bench's own tolerance for a full reward.
FULL_SCORE = 1 - 1e-6

_DECIMAL = re.compile(r"\d{1,20}(\.\d{1,20})?([eE][-+]?\d{1,2})?")


class BadRecordError(ValueError):
    """What is wrong with a record. Whoever catches it knows where the record is."""


class NoRunsError(InputError):
    """The file is readable, but it is not a file of runs."""


@dataclass(frozen=True, slots=True)
class Options:
    """What the user says about a file."""

    format: str | None = None
    encoding: str | None = None
    arm: str | None = None
    agent: str | None = None
    experiment: str | None = None
    tags: tuple[str, ...] = ()
    model: str | None = None
    tools: list[Json] | None = None
    columns: dict[str, str] = field(default_factory=dict)  # Surefoot's name to the file's
    tag_columns: tuple[str, ...] = ()
    min_score: float | None = None
    skip_bad: bool = False
    separate: bool = False

    def column(self, name: str) -> str:
        return self.columns.get(name, name)

    def outcome(self, score: float) -> Outcome:
        if self.min_score is None and score > 1 + 1e-6:
            raise BadRecordError(
                f"its score is {score:g}, which is over 1. Say what passes with --min-score."
            )
        return Outcome(score >= (FULL_SCORE if self.min_score is None else self.min_score), score)


class Found(NamedTuple):
    """One run in a file. It is built later, so that a bad one can be skipped without ending the reading."""

    record: Record
    build: Callable[[], Trajectory]
    content: Any = None  # what identifies it where it has no id, if not the record's value


class Format(NamedTuple):
    """An importer. `formats.IMPORTERS` lists them."""

    fits: Callable[[Any], bool]  # is shown a file's first records
    read: Callable[[Source, Iterator[Record], Options], Iterator[Found]]
    # Whether its runs have ids, and if so whether another run could have been given the same one.
    ids: Literal["none", "reusable", "unique"] = "none"
    column_flags: tuple[str, ...] | None = None  # the --NAME-column flags that it heeds, if not all
    fits_archive: Callable[[Source], bool] = lambda _: False  # is shown a zip file
    numbered_tasks: bool = False  # unrelated files give their tasks the same numbers


def unpacked(records: Iterable[Record], *keys: str) -> Iterator[Record]:
    """The records, with each list, and each object that has one under a key, replaced by its items."""
    for record in records:
        value = None if record.problem else record.value
        key = next(
            (key for key in keys if isinstance(value, dict) and isinstance(value.get(key), list)), None
        )
        yield from record.items(key) if key or isinstance(value, list) else [record]


def unreadable(record: Record) -> Found:
    """For a record with a problem, in a format whose runs span many records."""
    return Found(record, record.get)


def parsed(value: Any) -> Any:
    """Attributes and database columns hold JSON as text."""
    if not isinstance(value, str):
        return value
    record = parse_json(value, Record("", None))
    return value if record.problem else record.value


def first_of(fields: Json, *names: str) -> Any:
    return next((fields[name] for name in names if fields.get(name) is not None), None)


def new_run(run_id: str = "", **fields: Any) -> Run:
    return Run(run_id, assignment="imported", **{"started_at": UNTIMED, **fields})


def moment(value: Any) -> float:
    """An ISO time (UTC unless it says otherwise), or seconds to nanoseconds since 1970."""
    seconds = amount(value)
    if seconds is None and isinstance(value, str) and value:
        with suppress(ValueError, OverflowError):
            parsed = datetime.fromisoformat(value.strip())
            seconds = max(UNTIMED, parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp())
            seconds = seconds if seconds < LATEST_TIME else None
    for scale in (1, 1e3, 1e6, 1e9):
        if seconds is not None and seconds / scale < LATEST_TIME:
            return seconds / scale
    if value in (None, ""):
        return UNTIMED
    raise BadRecordError(f"{shorten(repr(value), 40)} is not a time. Write it as 2026-03-01T14:30:00.")


def amount(value: Any) -> float | None:
    """A number from 0 up, which may be written as text; anything else counts as absent."""
    if isinstance(value, str) and _DECIMAL.fullmatch(value):
        value = float(value)
    return float(value) if type(value) in (int, float) and 0 <= value < 1e20 else None


def count(value: Any) -> int:
    return min(int(amount(value) or 0), 2**40)


def elapsed(start: float, end: float) -> float | None:
    return round(end - start, 6) if UNTIMED < start <= end else None
