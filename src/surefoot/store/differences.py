"""Spools a step as its difference from an earlier step of its run, since each repeats the conversation."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import takewhile
from typing import NamedTuple

from cachetools import FIFOCache

from surefoot import jsonio
from surefoot.records import Record, Step

_REMEMBERED = 2000  # steps


@dataclass(slots=True)
class Difference:
    """A step without what it shares with the step `base`."""

    step: Step
    base: str
    system: bool
    tools: bool
    messages: int  # how many, from the first


class _Seen(NamedTuple):
    step: str
    run: str
    digests: list[bytes]  # of its system text, its tools, and each message


class Differences:
    """Remembers the steps that this process has spooled. They reach the store before those that follow."""

    def __init__(self) -> None:
        self._seen = FIFOCache[str, _Seen](_REMEMBERED)  # by the step's id, and by its run's

    def write(self, records: Sequence[Record], write: Callable[[list[Record | Difference]], None]) -> None:
        """Nothing will refer to these steps if `write` raises."""
        new: dict[str, _Seen] = {}
        shortened: list[Record | Difference] = list(records)
        for place, step in enumerate(records):
            if isinstance(step, Step):
                parts = (step.request.system, step.request.tools, *step.request.messages)
                seen = _Seen(
                    step.id, step.run_id, [sha256(jsonio.dumps(part)).digest()[:16] for part in parts]
                )
                bases = (new.get(key) or self._seen.get(key) for key in (step.parent, step.run_id) if key)
                if base := next((each for each in bases if each and each.run == step.run_id), None):
                    shortened[place] = _difference(step, seen, base)
                new[step.id] = new[step.run_id] = seen
        write(shortened)
        for step in records:
            if isinstance(step, Step) and step.parent:
                self._seen.pop(step.parent, None)
                new.pop(step.parent, None)
        self._seen.update(new)

    def forget(self) -> None:
        self._seen = FIFOCache(_REMEMBERED)  # not cleared, since another thread may be writing


def _difference(step: Step, ours: _Seen, theirs: _Seen) -> Step | Difference:
    system, tools, *messages = map(operator.eq, ours.digests, theirs.digests)
    request, count = step.request, sum(takewhile(bool, messages))
    rest = replace(
        request,
        system=None if system else request.system,
        tools=None if tools else request.tools,
        messages=request.messages[count:],
    )
    return (
        step
        if rest == request
        else Difference(replace(step, request=rest), theirs.step, system, tools, count)
    )


def made_whole(
    spooled: Sequence[Record | Difference], stored: Callable[[list[str]], list[Step]]
) -> tuple[list[Record], int]:
    """The records, and how many steps were left out because their base has been lost or pruned."""
    bases = {each.base for each in spooled if isinstance(each, Difference)}
    steps = {step.id: step for step in stored(list(bases))} if bases else {}
    records = []
    for record in spooled:
        if isinstance(record, Difference):
            if record.base not in steps:
                continue
            ours, theirs = record.step.request, steps[record.base].request
            ours.system = theirs.system if record.system else ours.system
            ours.tools = theirs.tools if record.tools else ours.tools
            ours.messages = theirs.messages[: record.messages] + ours.messages
            record = record.step
        if isinstance(record, Step):
            steps[record.id] = record
        records.append(record)
    return records, len(spooled) - len(records)
