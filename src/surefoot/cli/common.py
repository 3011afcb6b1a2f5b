"""Options and output that the commands share."""

from __future__ import annotations

import re
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from surefoot import jsonio
from surefoot.errors import InputError, StoreError
from surefoot.records import Guideline, Spending
from surefoot.text import counted

if TYPE_CHECKING:
    from surefoot.config import Settings
    from surefoot.store import Store

Data = Annotated[Path | None, typer.Option(help="Data folder.", metavar="DIR")]
Encoding = Annotated[
    str | None, typer.Option(help="The file's encoding, such as cp1250. Detected by default.", metavar="NAME")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Agent = Annotated[str | None, typer.Option(help="Only this agent.")]
Experiment = Annotated[str | None, typer.Option(help="Only this experiment.")]
Task = Annotated[str | None, typer.Option(help="Only this task.")]
Arm = Annotated[str | None, typer.Option(help="Only this arm.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="Only runs with this tag. Repeatable.")]
Since = Annotated[
    str | None, typer.Option(help="Only runs from this date or time, or age such as 12h or 7d.")
]
Until = Annotated[str | None, typer.Option(help="Only runs before this date or time, or age.")]
MaxCalls = Annotated[
    int | None, typer.Option(min=0, help="Most model calls to make, in place of the daily budget.")
]
Upstream = Annotated[str | None, typer.Option(help="Base URL of the model's server.", metavar="URL")]
JudgeModel = Annotated[str | None, typer.Option(help="Model for judges that name none.", metavar="MODEL")]
Baseline = Annotated[str | None, typer.Option(help="The arm to compare against.", metavar="ARM")]
Candidate = Annotated[str | None, typer.Option(help="The arm to judge.", metavar="ARM")]
FailUnder = Annotated[
    float | None, typer.Option(help="Exit 1 if Pass^k is under this rate, from 0 to 1.", metavar="RATE")
]
FailIfWorse = Annotated[
    bool, typer.Option("--fail-if-worse", help="Exit 1 if the candidate is worse, or cannot be judged.")
]
Against = Annotated[
    Path | None, typer.Option(help="Exit 1 if less reliable than these saved counts.", metavar="FILE")
]
SaveCounts = Annotated[
    Path | None, typer.Option(help="Save each task's passes and runs, for --against.", metavar="FILE")
]
Markdown = Annotated[Path | None, typer.Option(help="Also write a summary in Markdown.", metavar="FILE")]

_INTERRUPTED = 130
_SECONDS = {"m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def open_store(data: Path | None, **settings: Any) -> tuple[Settings, Store]:
    from surefoot.config import load_settings
    from surefoot.store import Store, Writer
    from surefoot.telemetry.monitoring import Counters

    loaded = load_settings(data=data, **settings)
    store = Store.from_settings(loaded)
    # If the store is still failing, the command itself will say so.
    with suppress(StoreError, OSError):
        Writer(store, Counters()).deliver()
    return loaded, store


def check_new_steps(settings: Settings, store: Store) -> None:
    """Those that were imported, or recorded by a release without checks. Calls no model."""
    from surefoot.steadying.checks import Checker

    Checker(settings.steady).catch_up(store)


@contextmanager
def interruptible(advice: str) -> Iterator[None]:
    """Being terminated, or losing the terminal, cleans up as Ctrl-C does."""
    from surefoot.terminal import note

    numbers = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        note(f"Interrupted. {advice}")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def moment(value: str | None) -> float | None:
    """An ISO date or time (UTC unless it says otherwise), or an age, as Unix seconds."""
    if value is None:
        return None
    if age := re.fullmatch(r"(\d{1,9})([mhdw])", value.strip()):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        parsed = datetime.fromisoformat(value.strip())
    except ValueError:
        raise InputError(f"{value!r} is not a time. Write 2026-03-01, 2026-03-01T14:30, 12h or 7d.") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def spent_in_words(spent: Spending) -> str:
    cost = "" if spent.cost is None else f", ${spent.cost:,.4f}"
    return f"{counted(spent.calls, 'call')}, {counted(spent.tokens, 'token')}{cost}"


def withdrawal_in_words(guideline: Guideline) -> str:
    what = "Retired" if guideline.status == "retired" else "Flagged"
    return f"{what} {guideline.id}. {guideline.explanation}"


def print_json(value: Any) -> None:
    """One line of JSON on stdout."""
    sys.stdout.flush()
    sys.stdout.buffer.write(jsonio.dumps(value) + b"\n")
    sys.stdout.buffer.flush()
