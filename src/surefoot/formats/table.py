"""Result tables: a row a run, with no steps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from surefoot.files import MissingColumnsError, Record, Row, Source, read_table, values
from surefoot.formats.base import BadRecordError, Format, Found, NoRunsError, Options
from surefoot.formats.columns import Columns, likely_outcome
from surefoot.records import Trajectory


def read(source: Source, _: Iterator[Record], options: Options) -> Iterator[Found]:
    columns = Columns(source, options)
    try:
        for row in _rows(source, options):
            yield Found(row.record, partial(_trajectory, row, columns, options), _content(row))
    except MissingColumnsError as error:
        raise NoRunsError(f"{error} {_advice(error, options)}") from None
    columns.finish()


def _rows(source: Source, options: Options) -> Iterator[Row]:
    """A table of answers needs no outcomes."""
    task, passed, answer = map(options.column, ("task", "passed", "answer"))
    first = None
    if "passed" not in options.columns:
        with suppress(MissingColumnsError):
            first = next((row for row in read_table(source, [task]) if row.cells), None)
    only_answers = first is not None and first.has(answer) and not first.has(passed)
    return read_table(source, [task, answer if only_answers else passed], verdict=passed)


def _trajectory(row: Row, columns: Columns, options: Options) -> Trajectory:
    run = columns.run(row)
    if run.task is None:
        raise BadRecordError(f"its {options.column('task')!r} is blank.")
    return Trajectory(run)


def _content(row: Row) -> Any:
    """Every cell, spelled alike however the table was saved, and whichever columns are being read."""
    return sorted((name, text) for name, cell in row.cells.items() if (text := _spelling(cell)))


def _spelling(cell: Any) -> str:
    text = values.folded(str(cell)).replace(",", ".") if cell is not None else ""
    try:
        # Long numbers are ids, which rounding would make equal.
        return repr(float(text)) if text[:1].isdigit() and len(text) < 16 else text
    except ValueError:
        return text


def _advice(error: MissingColumnsError, options: Options) -> str:
    likely = {
        "task": next((name for name in error.found if "task" in name or name.endswith("id")), None),
        "passed": likely_outcome(error.found),
    }
    flags = [
        f"--{name}-column {found or 'NAME'}"
        for name, found in likely.items()
        if options.column(name) in error.missing
    ]
    advice = f"If it is a table of results, name the right one, as in {' '.join(flags)}."
    return advice if flags else "Check the name."


FORMAT = Format(lambda _: False, read)
