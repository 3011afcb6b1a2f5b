"""How runs ended, in a form that is equal for equal decisions. No model is used."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from surefoot.decisions.decision import read_decision
from surefoot.decisions.values import frozen
from surefoot.divergence.actions import Course
from surefoot.records import Json
from surefoot.reports.arms import Runs
from surefoot.store import Store
from surefoot.store.summaries import RunSummary
from surefoot.text import shorten

# Reading a decision costs far more than all else that is done for a run. Past this many distinct
# endings, the rest are equal only if they are the same text.
MAX_READ = 10_000
_SHOWN = 200
# Ids, times and addresses differ each time that one error occurs. Status codes tell errors apart.
_INCIDENTAL = re.compile(r"(?<![\w.-])(?![45]\d\d(?![\w-]|\.\d))(?=[\w.-]{0,40}\d)[\w.-]++")


class Ended(NamedTuple):
    key: Hashable
    text: str
    prose: bool = False  # so another wording of it has another key
    calls: bool = False
    changes: bool = False  # it stands for all that the run changed, not for its last reply


class Endings:
    """The endings of some tasks' runs. Tasks that are given first are the first to be read."""

    def __init__(self, store: Store, tasks: Iterable[Runs]) -> None:
        wanted: dict[str | bytes, None] = {}
        self.complete = True
        for runs in tasks:
            # Whole tasks only: a read ending never equals an unread one.
            fresh = [raw for run in runs if (raw := _raw(run)) and raw not in wanted]
            if len(wanted) + len(set(fresh)) <= MAX_READ:
                wanted.update(dict.fromkeys(fresh))
            else:
                self.complete = False
        replies = store.summaries.replies(raw for raw in wanted if isinstance(raw, bytes))
        self._read = {
            raw: _read(replies[raw] if isinstance(raw, bytes) else {"role": "assistant", "content": raw})
            for raw in wanted
        }

    def of(self, runs: Runs) -> list[Ended | None]:
        """For one task's runs. None where a run has no error, answer or reply."""
        raws = list(map(_raw, runs))
        read = all(raw in self._read for raw in raws if raw)
        return [self._ending(run, raw, read) for run, raw in zip(runs, raws, strict=True)]

    def _ending(self, run: RunSummary, raw: str | bytes | None, read: bool) -> Ended | None:
        if run.error is not None:
            line = shorten(run.error, 400)
            return Ended(("error", _INCIDENTAL.sub("#", line)), shorten(f"error: {line}", _SHOWN))
        if not raw:
            return Ended("", "(an empty answer)") if run.answer == "" else None
        if read:
            return self._read[raw]
        return Ended(raw, shorten(raw, _SHOWN) if isinstance(raw, str) else "(a reply)")


def by_changes(runs: Runs, ended: list[Ended | None], courses: Sequence[Course]) -> list[Ended | None]:
    """Where a task's runs change things and give no plain answer, the changes say more of how they ended.

    Empty for any other task.
    """
    unstated = (ending for run, ending in zip(runs, ended, strict=True) if ending and run.answer is None)
    if not any(ending.prose or ending.calls for ending in unstated) or not any(
        course.changes for course in courses
    ):
        return []
    read = {course.run.id: _changed(course) for course in courses}
    return [
        ending if run.error is not None else read.get(run.id) for run, ending in zip(runs, ended, strict=True)
    ]


def _changed(course: Course) -> Ended:
    key = frozenset(Counter(move.key for move in course.changes).items())
    text = "; ".join(move.call.describe() for move in course.changes if move.call) or "(no change)"
    return Ended(("changes", key), shorten(text, _SHOWN), changes=True)


def _raw(run: RunSummary) -> str | bytes | None:
    return None if run.error is not None else run.answer or run.reply


def _read(reply: Json) -> Ended | None:
    decision = read_decision(reply)
    if decision is None:
        return None
    key: Hashable
    if decision.kind == "calls":
        key = frozenset(Counter((call.name, frozen(call.arguments)) for call in decision.calls).items())
    elif decision.kind == "prose":
        key = " ".join(unicodedata.normalize("NFKC", decision.text).casefold().split()).rstrip(".!")
    else:
        key = frozen(decision.value)
    return Ended(
        (decision.kind, key),
        shorten(decision.describe(), _SHOWN),
        decision.kind == "prose",
        decision.kind == "calls",
    )
