"""Puts a file's runs in the store: all of them or none, and none of them twice."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

from surefoot.errors import InputError
from surefoot.files import Record, Source, json_records, looks_like_json, open_source
from surefoot.files.source import STDIN
from surefoot.formats import IMPORTERS, repeats
from surefoot.formats.base import UNTIMED, BadRecordError, Format, Found, NoRunsError, Options
from surefoot.formats.conversations import chat_tools
from surefoot.formats.parts import PLACEHOLDER
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.content import text_of
from surefoot.protocols.values import as_object
from surefoot.records import Json, Run, Step, Trajectory
from surefoot.store import Store
from surefoot.store.imports import Staging
from surefoot.text import counted, suggestion, well_formed

FORMATS: dict[str, Format] = {
    name: import_module(f"surefoot.formats.{module}").FORMAT for name, module in IMPORTERS.items()
}
SUFFIXES = (".json", ".jsonl", ".ndjson", ".eval", ".traj", ".csv", ".tsv")
MAX_NAMED_PROBLEMS = 20

_BATCH_RUNS = 500
_BATCH_STEPS = 300


@dataclass(slots=True)
class Imported:
    """What became of one file."""

    file: str
    format: str | None = None
    added: int = 0  # runs
    steps: int = 0  # that were added
    present: int = 0  # runs that the store already had
    updated: int = 0  # those of them that the file, or a flag, told something new about
    skipped: int = 0  # bad records
    arms: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None


def import_files(store: Store, paths: Sequence[Path], options: Options) -> Iterator[Imported]:
    """Import each file, and those in each folder. A file that fails has an `error`; the rest go on."""
    if options.format is not None and options.format not in FORMATS:
        raise InputError(f"There is no format {options.format!r}. {suggestion(options.format, FORMATS)}")
    parts: set[Path] = set()  # of the files read so far
    with store.imports.staging() as staging:
        for path in paths:
            in_folder = str(path) != STDIN and os.path.isdir(path)  # noqa: PTH112 (never raises)
            usable = False
            for file in _files_in(path) if in_folder else [path]:
                if not parts.isdisjoint((file, *file.parents)):
                    usable = True
                    continue
                result = Imported(str(file))
                try:
                    with open_source(file, options.encoding) as source:
                        source.parts = parts
                        _Import(store, staging, source, options, result).run()
                except InputError as error:
                    result = Imported(result.file, result.format, error=str(error))
                    # Folders of logs also hold manifests and settings.
                    if in_folder and isinstance(error, NoRunsError):
                        result = Imported(result.file, notes=[f"Left out: {error}"])
                usable = usable or bool(result.format or result.error)
                yield result
            if not usable:
                yield Imported(str(path), error=f"{path} holds no file of runs ({', '.join(SUFFIXES)}).")


def read_tools(source: Source) -> list[Json]:
    """Tool schemas from a JSON list, or from an object that has them under `tools`."""
    given = [record.get() for record in json_records(source)]
    if len(given) == 1:
        given = given[0] if isinstance(given[0], list) else as_object(given[0]).get("tools", given)
    try:
        tools = chat_tools(given)
    except BadRecordError as error:
        raise InputError(f"{source.name}: {error}") from None
    if not tools:
        raise InputError(f"{source.name} holds no tools. Give a JSON list of tool schemas.")
    return tools


def _files_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        # So trajectory.json comes before trajectory.cont-1.json, which is part of it.
        for name in sorted(names, key=lambda name: (Path(name).stem, name)):
            path = Path(parent, name)
            if not name.startswith(".") and path.suffix.lower() in SUFFIXES and path.is_file():
                yield path


def _detect(source: Source, named: str | None) -> tuple[str, Iterator[Record]]:
    """The format's name, and the file's JSON records, which are not read until they are asked for."""
    records = json_records(source)
    if source.is_zip and not named:
        named = next((name for name, each in FORMATS.items() if each.fits_archive(source)), None)
    if named or not looks_like_json(source):
        return named or "table", records
    opening, readable = [], 0
    for record in itertools.islice(records, 10_000):
        opening.append(record)
        for name, each in () if record.problem else FORMATS.items():
            if each.fits(record.value):
                return name, itertools.chain(opening, records)
        if (readable := readable + (record.problem is None)) == 20:
            break
    return "table", iter(())


class _Import:
    def __init__(
        self, store: Store, staging: Staging, source: Source, options: Options, result: Imported
    ) -> None:
        self._store, self._staging, self._source, self._options = store, staging, source, options
        self._result = result
        self._now = time.time()
        result.file = source.name
        result.format, self._records = _detect(source, options.format)
        self._format, self._exported = FORMATS[result.format], result.format == "surefoot"
        self._has_steps = False
        self._runs = 0

    def run(self) -> None:
        source, result, options = self._source, self._result, self._options
        self._check_flags()
        self._staging.clear()
        sequence = repeats.Sequence()
        for batch in _batches(self._trajectories(sequence)):
            if self._format.ids != "none":
                repeats.free_run_ids(self._staging, batch, source, unique=self._format.ids == "unique")
                repeats.free_step_ids(self._staging, batch)
            self._staging.add([self._store.redactor.trajectory(self._completed(each)) for each in batch])
        if not self._runs:
            if result.skipped:
                raise InputError(f"No record could be read. {result.notes[0]}")
            raise NoRunsError(f"{source.name} holds no runs.")
        sighting = None
        if self._format.ids == "none":
            imports = self._store.imports
            sighting = repeats.recognise(imports, sequence, source, options, has_steps=self._has_steps)
        if sighting or self._format.ids != "none":
            shared = self._format.numbered_tasks and self._staging.shares_tasks(sighting)
            result.added, result.steps, result.updated = self._staging.commit(sighting)
            if shared:
                source.note(
                    f"{source.name} shares task numbers with earlier runs of this arm, so they count as "
                    "repeats. Another domain needs its own --agent, and another prompt its own --arm."
                )
        result.present = self._runs - result.added
        result.arms = self._staging.arms()
        if result.skipped > MAX_NAMED_PROBLEMS:
            result.notes.append(f"Skipped {counted(result.skipped - MAX_NAMED_PROBLEMS, 'more record')}.")
        result.notes += source.all_notes()

    def _check_flags(self) -> None:
        given = {*self._options.columns, *(["tag"] if self._options.tag_columns else [])}
        if (heeded := self._format.column_flags) is not None and (unused := given - set(heeded)):
            name, file_format = self._source.name, self._result.format
            self._source.note(f"{name} is in the {file_format} format, which ignores --{min(unused)}-column.")

    def _trajectories(self, sequence: repeats.Sequence) -> Iterator[Trajectory]:
        for found in self._format.read(self._source, self._records, self._options):
            try:
                trajectory = _built(found)
            except InputError as error:
                if not self._options.skip_bad:
                    advice = "Nothing was imported from this file; --skip-bad leaves out bad records."
                    raise InputError(f"{error} {advice}") from None
                self._result.skipped += 1
                if self._result.skipped <= MAX_NAMED_PROBLEMS:
                    self._result.notes.append(f"Skipped {error}")
                sequence.skip()
                continue
            run, content = trajectory.run, found.record.value if found.content is None else found.content
            if self._format.ids == "none":
                sequence.add(content)
                run.id = f"-{sequence.length:06d}"  # the file's key goes in front, once it is known
            elif not run.id or not (run.started_at or self._exported or self._format.ids == "unique"):
                # With no time beside it, an id such as "1" could be any file's.
                run.id = repeats.digest_of([self._runs, content]).hex()
            run.id = well_formed(run.id)
            self._label(run)
            for step in trajectory.steps:
                step.id, step.parent = well_formed(step.id), step.parent and well_formed(step.parent)
            if not self._exported and any(map(_lacks_media, trajectory.steps)):
                self._source.tally(
                    "run", "had an image or file that the log only names. A placeholder is kept"
                )
            self._runs += 1
            self._has_steps = self._has_steps or bool(trajectory.steps)
            yield trajectory

    def _label(self, run: Run) -> None:
        options = self._options
        if options.arm and options.arm != run.arm:
            run.arm, run.assignment, run.share = options.arm, "imported", None
        run.task = self._store.redactor.label(run.task)  # as it is stored, by which a repeat is known
        run.agent = options.agent or run.agent
        run.experiment = options.experiment or run.experiment
        run.tags = tuple(dict.fromkeys((*run.tags, *options.tags)))

    def _completed(self, trajectory: Trajectory) -> Trajectory:
        run, steps, options = trajectory.run, trajectory.steps, self._options
        run.started_at = run.started_at or (steps[0].started_at if steps else UNTIMED) or self._now
        if run.outcome and not (self._exported and run.outcome.reported_at):
            run.outcome.reported_at = run.started_at  # so that any outcome reported later stands
        previous = UNTIMED
        for number, step in enumerate(steps, 1):
            step.run_id, step.id = run.id, step.id or f"{run.id}-{number:05d}"
            # The store orders steps by time, and a file's clock may be absent or run backwards.
            step.started_at = previous = max(step.started_at or run.started_at, previous)
            step.route.imported = True
            step.request.model = step.request.model or options.model or ""
            if PROTOCOLS[step.request.protocol].takes_chat_tools:
                step.request.tools = step.request.tools or options.tools or step.request.tools
            if step.probe:
                step.probe.skipped = step.probe.skipped and well_formed(step.probe.skipped)
        first_model = steps[0].request.model if steps and not self._exported else None
        run.model = run.model or first_model or options.model
        return trajectory


def _lacks_media(step: Step) -> bool:
    unanswered = itertools.takewhile(
        lambda each: each["role"] != "assistant", reversed(step.request.messages)
    )
    return any(PLACEHOLDER.search(text_of(message["content"])) for message in unanswered)


def _built(found: Found) -> Trajectory:
    found.record.get()
    try:
        return found.build()
    except BadRecordError as error:
        raise found.record.error(error) from None


def _batches(trajectories: Iterator[Trajectory]) -> Iterator[list[Trajectory]]:
    batch: list[Trajectory] = []
    steps = 0
    for trajectory in trajectories:
        batch.append(trajectory)
        steps += len(trajectory.steps)
        if len(batch) >= _BATCH_RUNS or steps >= _BATCH_STEPS:
            yield batch
            batch, steps = [], 0
    if batch:
        yield batch
