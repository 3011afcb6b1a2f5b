"""Terminal-Bench 1's `results.json`, of a whole run or of one trial. `harbor.py` reads later versions."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from surefoot.files import Record, Source, json_beside, json_row
from surefoot.files.source import open_source
from surefoot.formats.base import BadRecordError, Format, Found, Options, count, moment, new_run, unpacked
from surefoot.formats.transcripts import Transcript
from surefoot.protocols.values import as_object, as_objects, as_text
from surefoot.records import Outcome, Step, Trajectory

_PLAIN = re.compile(r"\w[\w.+-]{0,200}", re.ASCII)  # a name that is one folder, and cannot lead out of it


def fits(value: Any) -> bool:
    first = next(iter(as_objects(as_object(value).get("results"))), as_object(value))
    return {"task_id", "trial_name", "is_resolved"} <= first.keys()


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    metadata = json_beside(source, Path("run_metadata.json"))
    model = as_text(as_object(metadata and metadata.value).get("model_name"))
    for record in unpacked(records, "results"):
        yield Found(record, partial(_trajectory, record, model, source))


def _trajectory(record: Record, model: str, source: Source) -> Trajectory:
    row = json_row(record)
    task, name, failure = map(row.name, ("task_id", "trial_name", "failure_mode"))
    if task is None:
        raise BadRecordError("the trial has no 'task_id'.")
    # Only the tests decide: an agent that timed out may have passed, and a trial with no verdict has not.
    passed = bool(row.verdict("is_resolved"))
    run = new_run(
        row.name("id") or "",
        task=task,
        outcome=Outcome(passed),
        error=None if passed or failure in (None, "unset", "none") else f"The trial ended with {failure}.",
        model=model or None,
        started_at=moment(row.get("trial_started_at")),
        ended_at=moment(row.get("trial_ended_at")) or None,
        tokens=count(row.get("total_input_tokens")) + count(row.get("total_output_tokens")) or None,
    )
    # A trial's own file is in its folder, and a run's is two levels above.
    home, steps = source.path.parent, []
    folder = home if home.absolute().name == name else home / task / (name or "")
    if name and not source.piped and _PLAIN.fullmatch(task) and _PLAIN.fullmatch(name):
        source.parts.add(folder)
        steps = _episodes(folder / "agent-logs", model)
    if not steps:
        source.tally("trial", "had no Terminus episodes under agent-logs, and so no steps")
    return Trajectory(run, steps)


def _episodes(logs: Path, model: str) -> list[Step]:
    transcript = Transcript(model)
    for episode in sorted(logs.glob("episode-*"), key=lambda path: (len(path.name), path.name)):
        files = [*episode.glob("prompt.txt"), *episode.glob("response.*")]
        if len(files) == 2:
            transcript.add({"role": "user", "content": _text(files[0])})
            transcript.reply({"content": _text(files[1])})
    return transcript.steps


def _text(path: Path) -> str:
    with open_source(path, "utf-8") as file:
        return file.read()


FORMAT = Format(fits, read, ids="reusable", column_flags=())
