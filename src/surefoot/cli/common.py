"""Options and output that the commands share."""

from __future__ import annotations

import re
import sys
import time
from contextlib import suppress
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
