"""Tells runs that were imported before from new ones.

Where runs have no ids, equal records prove nothing: two days' tables share many rows. So such a file is
known only by the whole sequence of its records, and a run's id is its place in that sequence.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from typing import Any

import orjson

from surefoot.files import Source
from surefoot.formats.base import UNTIMED, Options
from surefoot.records import CONTROL, DEFAULT_AGENT, Trajectory
from surefoot.store.imports import Holder, Imports, Sighting, Staging
from surefoot.text import composed, counted, well_formed

_SIZE = 16


class Sequence:
    """A digest of each record."""

    def __init__(self) -> None:
        self._digests = bytearray()
        self.length = 0
        self.gaps: list[int] = []  # the places of records that were skipped
        self.opening = b""

    def add(self, content: Any) -> None:
        digest = digest_of(content)
        self.opening = self.opening or digest
        self._digests += digest
        self.length += 1

    def skip(self) -> None:
        self.gaps.append(self.length)
        self._digests += bytes(_SIZE)
        self.length += 1

    def digest(self, length: int, gaps: Iterable[int]) -> bytes:
        """Of the first records, without those in `gaps`."""
        total, start = sha256(), 0
        for end in (*gaps, length):
            total.update(self._digests[start * _SIZE : end * _SIZE])
            start = end + 1
        return total.digest()[:_SIZE]


def digest_of(content: Any) -> bytes:
    try:
        text = orjson.dumps(content, option=orjson.OPT_SORT_KEYS).decode()
    except TypeError:
        text = json.dumps(content, sort_keys=True, ensure_ascii=False)
    return sha256(composed(text).encode(errors="surrogatepass")).digest()[:_SIZE]


def recognise(
    imports: Imports, sequence: Sequence, source: Source, options: Options, *, has_steps: bool
) -> Sighting | None:
    """The sighting to record, whose `key` begins its runs' ids. None where there is nothing to write."""
    path = "" if source.piped else well_formed(str(source.path.resolve()))
    labels = [options.arm or CONTROL, options.agent or DEFAULT_AGENT, options.experiment]
    digest = sequence.digest(sequence.length, sequence.gaps)
    salt = (path or os.urandom(8).hex()) if options.separate else None
    key = digest_of([labels, digest.hex(), salt]).hex()[:12]
    this = Sighting(key, path, labels, sequence.opening, sequence.length, sequence.gaps, digest)

    seen = imports.sightings(sequence.opening, path)
    latest = {sighting.key: sighting for sighting in seen}
    ours = [each for each in reversed(seen) if each.labels == labels]
    here = [each for each in ours if path and each.path == path]
    elsewhere = [] if options.separate else [each for each in ours if not path or each.path != path]

    for earlier in (*here, *elsewhere):
        if earlier.digest == digest:
            if earlier not in here:
                source.note(
                    f"{source.name} holds the same records as {_name(earlier)}, which was imported before. "
                    "If they are different runs, import it with --separate."
                )
            return earlier if (earlier.length, earlier.gaps) == (this.length, this.gaps) else None
    begun = [
        earlier
        for earlier in (*here, *elsewhere)
        if earlier is latest[earlier.key]
        and earlier.length <= sequence.length
        and sequence.digest(earlier.length, earlier.gaps) == earlier.digest
    ]
    # Whole conversations do not repeat in the same order by chance, as a few rows of a table can.
    if grown := next((earlier for earlier in begun if has_steps or earlier in here), None):
        if grown not in here:
            source.note(f"{source.name} continues {_name(grown)}. If it does not, use --separate.")
        return replace(this, key=grown.key)
    if begun:
        source.note(
            f"{source.name} begins with the {counted(begun[0].length, 'row')} of {_name(begun[0])}. "
            "As it is another file, they count again."
        )
    elif here:
        source.note(f"{source.name} held other records when it was imported before. Both sets now count.")
    elif any(each.digest == digest and each.labels != labels for each in seen):
        source.note(_under_other_labels(source))
    return this


def free_run_ids(staging: Staging, batch: list[Trajectory], source: Source, *, unique: bool) -> None:
    """A run keeps its id unless that belongs to another run, or to this one under other labels."""
    holders = staging.holders([trajectory.run.id for trajectory in batch])
    for run in (trajectory.run for trajectory in batch):
        labels = [name and well_formed(name) for name in (run.arm, run.agent, run.experiment)]
        start, task = (UNTIMED, None) if unique else (run.started_at, run.task and well_formed(run.task))
        holder = holders.setdefault(run.id, Holder(labels, start, task))
        if start in (UNTIMED, holder.started_at) and (task == holder.task or None in (task, holder.task)):
            if holder.labels == labels:
                continue
            source.note(_under_other_labels(source))
        run.id += "~" + digest_of([labels, start, task]).hex()[:8]


def free_step_ids(staging: Staging, batch: list[Trajectory]) -> None:
    holders = staging.step_holders([step.id for trajectory in batch for step in trajectory.steps if step.id])
    for trajectory in batch:
        run_id, named = trajectory.run.id, [step for step in trajectory.steps if step.id]
        if {holders.setdefault(step.id, run_id) for step in named} - {run_id}:
            suffix = "~" + digest_of(run_id).hex()[:8]
            for step in named:
                step.id, step.parent = step.id + suffix, step.parent and step.parent + suffix


def _under_other_labels(source: Source) -> str:
    return f"{source.name} was imported before under another arm, agent or experiment. Both count."


def _name(sighting: Sighting) -> str:
    return sighting.path or "what was piped in"
