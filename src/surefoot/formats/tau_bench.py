"""tau-bench's results: a list of `task_id`, `reward`, `info` and `traj`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from surefoot.files import Record, Source, json_row
from surefoot.formats.base import BadRecordError, Format, Found, Options, new_run, unpacked
from surefoot.formats.chat import steps_of
from surefoot.formats.parts import plain_text
from surefoot.protocols.values import as_object
from surefoot.records import Trajectory


def fits(value: Any) -> bool:
    return "traj" in as_object(value[0] if isinstance(value, list) and value else value)


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for record in unpacked(records):
        yield Found(record, partial(_trajectory, record, options))


def _trajectory(record: Record, options: Options) -> Trajectory:
    row = json_row(record)
    task, reward = row.name("task_id"), row.number("reward")
    if task is None or not row.has("reward"):
        raise BadRecordError(f"it has no {'task_id' if task is None else 'reward'!r}.")
    run = new_run(task=task, outcome=None if reward is None else options.outcome(reward))
    run.error = plain_text(as_object(row.get("info")).get("error")) or None
    return Trajectory(run, steps_of(row.get("traj") or []))


FORMAT = Format(fits, read, column_flags=(), numbered_tasks=True)
