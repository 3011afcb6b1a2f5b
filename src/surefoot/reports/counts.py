"""One build's passes and runs by task, as a small file to commit."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from surefoot.errors import InputError
from surefoot.files import Record, json_records, open_source
from surefoot.files.writing import write_whole
from surefoot.records import DEFAULT_AGENT
from surefoot.reports.arms import Runs, grouped
from surefoot.text import composed, shorten

MAX_RUNS = 10_000_000  # of one task

_Name = Annotated[str, AfterValidator(composed)]
_Count = Annotated[int, Field(ge=0, le=MAX_RUNS)]


class TaskCounts(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    agent: _Name = DEFAULT_AGENT
    task: _Name
    passed: _Count
    graded: _Count  # errored runs included
    ungraded: _Count = 0

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.passed > self.graded:
            raise ValueError("more runs passed than were graded")
        return self

    @property
    def key(self) -> tuple[str, str]:
        return self.agent, self.task


class Counts(BaseModel):
    surefoot_counts: Literal[1] = 1  # the format's version
    arm: str
    last_run: str | None = None  # shows when a later report still includes these runs
    tasks: list[TaskCounts]

    @classmethod
    def of(cls, runs: Runs, arm: str) -> Self:
        """A run with no task is left out, since no other build could repeat it."""
        named = [run for run in runs if run.arm == arm and run.task is not None]
        tasks = []
        for (agent, task), its_runs in sorted(grouped(named, lambda run: (run.agent, run.task)).items()):
            ends = Counter(run.passed for run in its_runs)
            graded = ends[True] + ends[False]
            tasks.append(
                TaskCounts(agent=agent, task=task, passed=ends[True], graded=graded, ungraded=ends[None])
            )
        return cls(arm=arm, last_run=named[-1].id if named else None, tasks=tasks)


def write_counts(path: Path, counts: Counts) -> None:
    """A task a line, in order, so that a diff shows what changed."""
    head = json.dumps(counts.model_dump(exclude={"tasks"}), ensure_ascii=False).removesuffix("}")
    lines = (json.dumps(each.model_dump(exclude_defaults=True), ensure_ascii=False) for each in counts.tasks)
    write_whole(path, (f'{head}, "tasks": [\n  ' + ",\n  ".join(lines) + "\n]}\n").encode())


def read_counts(path: Path) -> Counts:
    with open_source(path) as source:
        records = json_records(source)
        record, more = next(records, Record(source.name, None)), next(records, None)
    value = record.get()
    if more or not isinstance(value, dict) or "surefoot_counts" not in value:
        raise InputError(f"{source.name} is not a file of counts. Write one with --save-counts.")
    if isinstance(version := value["surefoot_counts"], int) and version > 1:
        raise InputError(f"{source.name} was written by a later release of Surefoot. Upgrade to read it.")
    try:
        counts = Counts.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        if len(place := first["loc"]) > 1:
            record, place = list(record.items("tasks"))[int(place[1])], place[2:]
        field = "".join(f"{shorten(str(name), 40)!r}: " for name in place)
        problem = first["msg"].removeprefix("Value error, ")
        raise record.error(f"{field}{problem}. Mend it, or write it again with --save-counts.") from None
    seen = set()
    for item, task in zip(record.items("tasks"), counts.tasks, strict=True):
        if task.key in seen:
            raise item.error(f"task {shorten(task.task, 60)!r} is listed twice. Remove one.")
        seen.add(task.key)
    return counts
