"""Terminal output in which recorded text stays text: no markup, no escape codes."""

import sys
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Self

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from surefoot.text import printable


def console(*, stderr: bool = False) -> Console:
    """Results go to stdout; progress and notes to stderr."""
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=120 if piped else None)


def plain(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style=style)


def say(message: object = "", style: str = "") -> None:
    console().print(plain(message, style), soft_wrap=True)


def note(message: object) -> None:
    console(stderr=True).print(plain(message), soft_wrap=True)


def table(headers: Iterable[str], rows: Iterable[Iterable[object]], *, numeric: Iterable[str] = ()) -> Table:
    right = set(numeric)
    columns = [
        Column(plain(name), justify="right" if name in right else "left", overflow="fold") for name in headers
    ]
    grid = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(
            *(cell if isinstance(cell, Text) else plain("–" if cell is None else cell) for cell in row)
        )
    return grid


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M:%S")


class ProgressBar:
    """A bar on stderr or, where that is no terminal, a line for each tenth."""

    def __init__(self, label: str, total: int) -> None:
        self._label, self._total, self._done = label, total, 0
        self._bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=console(stderr=True),
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(label, total=total)
        self._live = sys.stderr.isatty()

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._bar.stop()

    def advance(self) -> None:
        self._done += 1
        self._bar.advance(self._task)
        if not self._live and self._done * 10 // self._total > (self._done - 1) * 10 // self._total:
            note(f"{self._label}: {self._done}/{self._total}")
