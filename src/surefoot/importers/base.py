"""What every format is given, and what it gives back."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from surefoot.errors import InputError
from surefoot.files import Record, Source
from surefoot.records import Json, Outcome, Run, Trajectory

# A time that the file does not give. It becomes the time of the import.
UNTIMED = 0.0
LATEST_TIME = 1e10
# tau-bench's own tolerance for a full reward.
FULL_SCORE = 1 - 1e-6


class BadRecordError(ValueError):
    """What is wrong with a record. Whoever catches it knows where the record is."""


class NoRunsError(InputError):
    """The file is readable, but it is not a file of runs."""


@dataclass(frozen=True, slots=True)
class Options:
    """What the user says about a file."""

    format: str | None = None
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
    name: str
    fits: Callable[[Any], bool]  # is shown a file's first records
    read: Callable[[Source, Iterator[Record], Options], Iterator[Found]]
    # Whether its runs have ids, and if so whether another run could have been given the same one.
    ids: Literal["none", "reusable", "unique"] = "none"


def new_run(run_id: str = "", **fields: Any) -> Run:
    return Run(run_id, assignment="imported", **{"started_at": UNTIMED, **fields})


def moment(value: Any) -> float:
    """An ISO time (UTC unless it says otherwise), or seconds to nanoseconds since 1970; else UNTIMED."""
    if isinstance(value, str) and re.fullmatch(r"\d{9,20}(\.\d{1,9})?", value):
        value = float(value)
    if isinstance(value, str):
        try:
            parsed = datetime.fromisoformat(value)
            value = parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()
        except (ValueError, OverflowError):
            return UNTIMED
        return value if 0 < value < LATEST_TIME else UNTIMED
    if type(value) not in (int, float) or not 0 < value < LATEST_TIME * 1e9:
        return UNTIMED
    return float(value / next(scale for scale in (1, 1e3, 1e6, 1e9, math.inf) if value / scale < LATEST_TIME))


def elapsed(start: float, end: float) -> float | None:
    return round(end - start, 6) if UNTIMED < start <= end else None
