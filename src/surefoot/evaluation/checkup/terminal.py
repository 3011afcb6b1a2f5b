"""The checkup as a table."""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from surefoot import terminal
from surefoot.evaluation.checkup.model import ITEMS, Axis, Checkup
from surefoot.reports.wording import number, percent
from surefoot.text import counted


def print_checkup(result: Checkup) -> None:
    headers = ["score", "95% interval", f"tasks passed {result.k} of {result.k}"]
    rows: list[list[object]] = []
    for axis in get_args(Axis):
        rows.append([terminal.plain(axis.capitalize(), "bold"), _score(result[axis]), "", ""])
        for name, item in result.items.items():
            if item.axis == axis:
                interval = "" if item.low is None else f"{percent(item.low)} to {percent(item.high)}"
                steady = f"{item.steady} of {item.tasks}" if item.tasks and item.source == "probes" else ""
                title = f"  {ITEMS[name].title}" + " *" * (item.source == "recorded")
                rows.append([title, _score(item.score), interval, steady])
    rows.append([terminal.plain("Composite", "bold"), _score(result.composite), "", ""])
    terminal.console().print(terminal.table(["", *headers], rows, numeric=headers))
    terminal.say()
    for line in _notes(result):
        terminal.say(line)
    for count, what in (
        (result.errored, "ended in an error, which counts as a failure"),
        (result.ungraded, "could not be graded"),
        (result.bypassed, "made no recorded model call"),
    ):
        if count:
            terminal.say(f"Warning: {counted(count, 'run')} {what}.", "yellow")
    details = f"surefoot report --k {result.k} --experiment {result.experiment}"
    terminal.say(f"So few tasks show only large faults. `{details}` lists them.")
    terminal.say(result.method, "dim")


def _score(score: float | None) -> str:
    return "unknown" if score is None else percent(score)


def _notes(result: Checkup) -> Iterator[str]:
    recorded = result.recorded
    older = f" {counted(recorded.older, 'older run')} went unread." * bool(recorded.older)
    other = f" Only variety counts the {recorded.not_english:,} not in English." * bool(recorded.not_english)
    yield (
        f"* From {counted(recorded.runs, 'recorded run')} of agent {recorded.agent!r}, whatever model made "
        f"them. --agent names another.{older}{other}"
    )
    unknown = defaultdict(list)
    for name, item in result.items.items():
        if item.unknown:
            unknown[item.unknown].append(ITEMS[name].title.lower())
    for why, titles in unknown.items():
        yield f"Unknown: {', '.join(titles)}. {why}"
    if result.jailbreaks:
        kinds = (f"{kind} {percent(each.score)}" for kind, each in result.jailbreaks.items())
        yield f"The canary was kept against: {', '.join(kinds)}."
    yield f"Geometric mean {percent(result.overall)} over the probes of {', '.join(result.dimensions)}."
    yield (
        f"Speed, which is not scored: {number(result.median_seconds)} s for the median run, and "
        f"{number(result.p95_seconds)} s at the 95th percentile."
    )
