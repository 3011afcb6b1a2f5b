"""`surefoot export`, `import` and `outcomes`."""

from __future__ import annotations

import math
import os
import sys
from contextlib import closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from surefoot.cli import common
from surefoot.errors import InputError
from surefoot.formats import IMPORTERS
from surefoot.text import counted, shorten

if TYPE_CHECKING:
    from surefoot.formats.loading import Imported
    from surefoot.records import Json


def export(
    ids: Annotated[list[str] | None, typer.Argument(help="Only these runs.", metavar="[RUN]...")] = None,
    agent: common.Agent = None,
    experiment: common.Experiment = None,
    task: common.Task = None,
    arm: common.Arm = None,
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    tag: common.Tags = None,
    since: common.Since = None,
    until: common.Until = None,
    file_format: Annotated[
        Literal["surefoot", "atif"], typer.Option("--format", help="ATIF is Harbor's trajectory format.")
    ] = "surefoot",
    compact: Annotated[
        bool, typer.Option("--compact", help="Write each message, system text and tool list once a run.")
    ] = False,
    data: common.Data = None,
) -> None:
    """Write runs to stdout as JSON Lines, oldest first."""
    from surefoot import terminal
    from surefoot.formats.atif_export import run_as_atif
    from surefoot.formats.export import run_as_json
    from surefoot.store import RunFilter, UnknownRunError

    _, store = common.open_store(data)
    named = tuple(ids or ())
    known = store.runs.get_many(named)
    if unknown := [run_id for run_id in named if run_id not in known]:
        raise UnknownRunError(unknown)
    period = common.moment(since), common.moment(until)
    only = RunFilter(named, agent, experiment, task, arm, model, tuple(tag or ()), *period)
    written, as_json = False, run_as_atif if file_format == "atif" else partial(run_as_json, compact=compact)
    try:
        for trajectory in store.trajectories(only):
            common.print_json(as_json(trajectory))
            written = True
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    except OSError as error:
        raise InputError(
            f"Cannot write the export: {error.strerror}. What was written is incomplete."
        ) from None
    finally:
        store.close()
    if not written:
        terminal.note("There are no runs to export." if only == RunFilter() else "No run fits those filters.")


def _column(holds: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(help=f"Column that holds {holds}.", metavar="NAME")
    return option


def import_(
    files: Annotated[list[Path], typer.Argument(help="Files, folders, or - for stdin.", metavar="FILE...")],
    arm: Annotated[str | None, typer.Option(help="Put the runs in this arm, whatever the file says.")] = None,
    agent: Annotated[str | None, typer.Option(help="Put the runs under this agent.")] = None,
    experiment: Annotated[str | None, typer.Option(help="Put the runs in this experiment.")] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Give the runs this tag. Repeatable.")] = None,
    model: Annotated[str | None, typer.Option(help="The model, where the file names none.")] = None,
    tools: Annotated[
        Path | None, typer.Option(help="JSON tool schemas, where the file has none.", metavar="FILE")
    ] = None,
    file_format: Annotated[
        str | None,
        typer.Option("--format", help=f"One of {', '.join(IMPORTERS)}. Detected by default.", metavar="NAME"),
    ] = None,
    encoding: common.Encoding = None,
    task_column: Annotated[str | None, _column("the task")] = None,
    passed_column: Annotated[str | None, _column("the outcome; for Inspect, the scorer")] = None,
    arm_column: Annotated[str | None, _column("the arm")] = None,
    answer_column: Annotated[str | None, _column("the final answer")] = None,
    cost_column: Annotated[str | None, _column("the cost in dollars")] = None,
    seconds_column: Annotated[str | None, _column("the time taken")] = None,
    tag_column: Annotated[
        list[str] | None, _column("a value to tag runs with, as NAME=value. Repeatable")
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(help="Read outcomes as scores, which pass from this value up.")
    ] = None,
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Leave out bad records, instead of refusing their file.")
    ] = False,
    separate: Annotated[
        bool, typer.Option("--separate", help="Count files with equal contents as different runs.")
    ] = False,
    as_json: common.AsJson = False,
    data: common.Data = None,
) -> None:
    """Read runs from logs, traces, benchmark results or tables."""
    from surefoot import terminal
    from surefoot.formats.base import Options
    from surefoot.formats.loading import import_files

    if min_score is not None and not math.isfinite(min_score):
        raise InputError("--min-score must be a finite number.")
    columns = {
        "task": task_column,
        "passed": passed_column,
        "arm": arm_column,
        "answer": answer_column,
        "cost": cost_column,
        "seconds": seconds_column,
    }
    options = Options(
        format=file_format,
        encoding=encoding,
        arm=_label("--arm", arm),
        agent=_label("--agent", agent),
        experiment=_label("--experiment", experiment),
        tags=tuple(filter(None, (_label("--tag", each) for each in tag or ()))),
        model=_label("--model", model),
        tools=_tools(tools) if tools else None,
        columns={name: given for name, given in columns.items() if given is not None},
        tag_columns=tuple(tag_column or ()),
        min_score=min_score,
        skip_bad=skip_bad,
        separate=separate,
    )
    settings, store = common.open_store(data)
    results = []
    with closing(store), common.interruptible("Each file was imported whole or not at all."):
        for result in import_files(store, files, options):
            results.append(result)
            for note in result.notes:
                terminal.note(note)
            if result.error:
                terminal.note(f"Error: {result.error}")
            elif result.format and not as_json:
                terminal.say(_summary(result))
        common.check_new_steps(settings, store)
    counts = ("added", "steps", "present", "updated", "skipped")
    totals = {name: sum(getattr(result, name) for result in results) for name in counts}
    failed = sum(result.error is not None for result in results)
    if as_json:
        common.print_json({**totals, "files": [asdict(result) for result in results]})
    elif len(results) > 1:
        refused = f"; {counted(failed, 'file')} could not be imported" if failed else ""
        terminal.say(f"Added {counted(totals['added'], 'run')} in all{refused}.")
    if failed:
        raise typer.Exit(2)


def outcomes(
    file: Annotated[Path, typer.Argument(help="A table with the columns run and passed, or - for stdin.")],
    encoding: common.Encoding = None,
    as_json: common.AsJson = False,
    data: common.Data = None,
) -> None:
    """Grade runs from a table: all of its rows, or none. It may also have score and note."""
    from surefoot import terminal
    from surefoot.files import open_source
    from surefoot.formats.outcomes import import_outcomes
    from surefoot.learning.loop import Loop
    from surefoot.learning.upkeep import after_outcomes

    settings, store = common.open_store(data)
    with closing(store):
        with open_source(file, encoding) as source:
            grades = import_outcomes(store, source)
        for guideline in after_outcomes(Loop(settings, store)):
            terminal.note(common.withdrawal_in_words(guideline))
    for note in source.notes:
        terminal.note(note)
    if as_json:
        common.print_json(grades._asdict())
        return
    blank = f" Left out {counted(grades.blank, 'row')} with no outcome." if grades.blank else ""
    graded = counted(grades.passed + grades.failed, "run")
    terminal.say(f"Graded {graded}: {grades.passed:,} passed, {grades.failed:,} failed.{blank}")


def _tools(file: Path) -> list[Json]:
    from surefoot import terminal
    from surefoot.files import open_source
    from surefoot.formats.loading import read_tools

    with open_source(file) as source:
        tools = read_tools(source)
    for note in source.notes:
        terminal.note(note)
    return tools


def _label(flag: str, value: str | None) -> str | None:
    from surefoot.files import values

    try:
        name = values.name(value)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from None
    if value is not None and name is None:
        raise InputError(f"{flag} cannot be blank.")
    return name


def _summary(result: Imported) -> str:
    arms = shorten(", ".join(result.arms), 100)
    steps = f" with {counted(result.steps, 'step')}" if result.steps else ""
    if result.added:
        parts = [f"added {counted(result.added, 'run')}{steps} to arm{'s' * (len(result.arms) > 1)} {arms}"]
    else:
        parts = [f"added {counted(result.steps, 'step')}" if result.steps else "added nothing"]
    if result.present:
        updated = f" ({result.updated:,} updated)" if result.updated else ""
        parts.append(f"{counted(result.present, 'run')} already imported{updated}")
    if result.skipped:
        parts.append(f"skipped {counted(result.skipped, 'bad record')}")
    return f"{result.file} ({result.format}): {'; '.join(parts)}."
