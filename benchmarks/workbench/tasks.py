"""The split. A task's place follows from a hash of its name, never from how an agent did on it."""

from __future__ import annotations

import ast
import csv
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, cycle, repeat
from pathlib import Path
from typing import Literal

from benchmarks.workbench.apps import App, Calendar, Crm, Email

Split = Literal["learning", "tuning", "test"]

# WorkBench's templates that ask for one change, by their place in each app's file. It has ten tasks of each.
LEARNED = {Crm: (0, 2), Email: (0, 6, 8), Calendar: (3,)}
UNSEEN = {Crm: (1, 3), Email: (3, 5), Calendar: (4, 5)}
_TEST_TASKS = 5
_UNSEEN_TUNING_TASKS = 2


@dataclass(frozen=True)
class Task:
    name: str
    app: type[App]
    request: str
    goal: tuple[tuple[str, ...], ...]
    sibling: bool  # other tasks of its template are learned from


def tasks(data: Path, split: Split) -> list[Task]:
    chosen = []
    for app in LEARNED:
        for template in sorted(LEARNED[app] + UNSEEN[app]):
            sibling = template in LEARNED[app]
            rest = cycle(("learning", "tuning")) if sibling else repeat("tuning", _UNSEEN_TUNING_TASKS)
            places = chain(repeat("test", _TEST_TASKS), rest)
            dealt = zip(_distinct(data, app, template, sibling), places, strict=False)
            chosen += [task for task, place in dealt if place == split]
    return chosen


def _distinct(data: Path, app: type[App], template: int, sibling: bool) -> Iterator[Task]:
    """Two tasks that ask for the same change would put one answer on both sides of the split."""
    with (data / f"{app.name}_queries_and_answers.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))[10 * template : 10 * template + 10]
    named = {f"{app.title.lower()}-{template}-{number}": row for number, row in enumerate(rows)}
    goals = {()}
    for name in sorted(named, key=lambda name: sha256(name.encode()).digest()):
        if (goal := _goal(app(data), named[name]["answer"])) not in goals:
            goals.add(goal)
            yield Task(name, app, named[name]["query"], goal, sibling)


def _goal(app: App, answer: str) -> tuple[tuple[str, ...], ...]:
    """An answer lists calls such as `email.delete_email.func(email_id="00000479")`."""
    for action in ast.literal_eval(answer):
        call = ast.parse(action, mode="eval").body
        app.call(call.func.value.attr, {each.arg: each.value.value for each in call.keywords})
    return tuple(app.changes)
