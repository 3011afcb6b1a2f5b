"""The report in a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from surefoot.reports.model import ArmReport, Comparison, Difference, Interval, Note, Report, Slice
from surefoot.reports.wording import metric_name, percent, points
from surefoot.terminal import console, plain, table
from surefoot.text import counted, shorten

_TASKS_SHOWN = 3
_STYLES = {"better": "bold green", "worse": "bold red", "inconclusive": "bold"}
_MEASURES = {
    "cost": "Cost a run, $",
    "seconds": "Seconds a run",
    "steps": "Steps a run",
    "tokens": "Tokens a run",
    "score": "Score",
}


def print_report(report: Report) -> None:
    out = console()
    for position, section in enumerate(filter(None, (list(each(report)) for each in _SECTIONS))):
        if position:
            out.print()
        for part in section:
            out.print(part)


def _headline(report: Report) -> Iterator[RenderableType]:
    if compared := report.comparison:
        yield plain(compared.summary, _STYLES[compared.verdict])
    elif len(report.arms) == 1:
        (arm,) = report.arms.values()
        k = _depth(report)
        if arm.ungraded and not arm.graded_share:
            text = f"{counted(arm.runs, 'run')} of {counted(arm.tasks, 'task')}, none with an outcome."
        elif arm.errored and arm.ungraded:
            text = (
                f"{percent(arm.graded_success)} of the graded runs passed. "
                f"{percent(arm.error_rate)} of all runs ended in an error."
            )
        elif k > 1:
            text = (
                f"A run passes {percent(arm.mean)} of the time. All {k} runs of a task pass "
                f"{percent(arm.pass_hat[str(k)])} of the time."
            )
        else:
            text = f"A run passes {percent(arm.mean)} of the time."
        yield plain(text, "bold")


def _depth(report: Report) -> int:
    """The report's k or, where no task has that many runs, the most that one has."""
    known = (sum(rate is not None for rate in arm.pass_hat.values()) for arm in report.arms.values())
    return max(known, default=0)


def _arms(report: Report) -> Iterator[RenderableType]:
    arms, k = list(report.arms.values()), _depth(report)
    rows: list[list[str | None]] = []

    def row(label: str, cell: Callable[[ArmReport], str | None], shown: object = True) -> None:
        if shown and any(cells := list(map(cell, arms))):
            rows.append([label, *cells])

    partly = any(arm.ungraded for arm in arms)
    errors = any(arm.errored for arm in arms)
    rated = any(arm.graded_share or not arm.ungraded for arm in arms)
    repeated = rated and k > 1
    row("Tasks", lambda arm: f"{arm.tasks:,}")
    row("Runs", lambda arm: f"{arm.runs:,}")
    row("  errored", lambda arm: f"{arm.errored:,} ({percent(arm.error_rate)})", errors)
    row("  ungraded", lambda arm: f"{arm.ungraded:,}", partly)
    row("Graded share, errors aside", lambda arm: percent(arm.graded_share), partly and rated)
    row("Graded success, errors aside", lambda arm: percent(arm.graded_success), partly and rated and errors)
    mean = f"Mean@{k}: one run passes" if repeated else "Success rate (Pass^1)"
    row(mean, lambda arm: _ranged(arm.mean, arm.intervals.mean), rated)
    key = str(k)
    row(
        f"Pass^{k}: all {k} pass",
        lambda arm: _ranged(arm.pass_hat[key], arm.intervals.pass_hat[key]),
        repeated,
    )
    row(f"Pass@{k}: any of {k} passes", lambda arm: percent(arm.pass_at[key]), repeated)
    row(
        f"Gap: Mean@{k} − Pass^{k}",
        lambda arm: _shown(arm.gap, lambda gap: f"{percent(gap)[:-1]} points"),
        repeated,
    )
    row(
        f"Pass^1 to Pass^{k}",
        lambda arm: " ".join(map(percent, list(arm.pass_hat.values())[:k])),
        repeated and 2 < k <= 5,
    )
    row(
        "Step agreement",
        lambda arm: _shown(
            arm.agreement, lambda rate: f"{percent(rate)} of {counted(arm.probed_steps, 'step')}"
        ),
    )
    row("Two runs end alike", lambda arm: _shown(arm.same_answer, percent))
    sorted_any = rated and any(
        arm.triage.always_pass + arm.triage.flaky + arm.triage.always_fail for arm in arms
    )
    row("Tasks that always pass", lambda arm: f"{arm.triage.always_pass:,}", sorted_any)
    row("Tasks that are flaky", lambda arm: f"{arm.triage.flaky:,}", sorted_any)
    row("Tasks that always fail", lambda arm: f"{arm.triage.always_fail:,}", sorted_any)
    told = sorted_any and any(arm.failing.same_way + arm.failing.different_ways for arm in arms)
    row("  the same way", lambda arm: f"{arm.failing.same_way:,}", told)
    row("  in different ways", lambda arm: f"{arm.failing.different_ways:,}", told)
    if report.comparison is None or len(arms) > 2:
        for name, label in _MEASURES.items():
            row(label, lambda arm, name=name: _shown(arm.measures[name].mean, _number))  # type: ignore[misc]
        for name in sorted({name for arm in arms for name in arm.metrics}):
            row(name, lambda arm, name=name: _number(arm.metrics[name].mean) if name in arm.metrics else None)  # type: ignore[misc]
    if rows:
        yield table(["", *report.arms], rows, numeric=report.arms)
        if rated:
            yield plain("Brackets hold 95% intervals.", "dim")


def _differences(report: Report) -> Iterator[RenderableType]:
    compared = report.comparison
    if compared is None:
        return
    rates = {
        f"Pass^{report.k}": compared.pass_hat,
        _mean_name(compared, report.k): compared.mean,
        "Step agreement": compared.agreement,
    }
    amounts = [(_MEASURES[name], found) for name, found in compared.measures.items()] + list(
        compared.metrics.items()
    )
    rows = [
        [label, percent(found.baseline), percent(found.candidate), *_change(found, points, " points")]
        for label, found in rates.items()
        if found.tasks
    ] + [
        [label, _number(found.baseline), _number(found.candidate), *_change(found, _signed)]
        for label, found in amounts
        if found.tasks
    ]
    if rows:
        headers = [compared.baseline, compared.candidate, "difference", "95% interval"]
        yield table(["Compared", *headers], rows, numeric=headers)
        if compared.mean.tasks:
            yield plain(f"Method: {compared.method}.", "dim")


def _mean_name(compared: Comparison, k: int) -> str:
    name = metric_name("mean", k, at_k=bool(compared.pass_hat.tasks))
    return name[0].upper() + name[1:]


def _unseen(report: Report) -> Iterator[RenderableType]:
    if report.unseen and report.learned_from:
        yield _slice_table("Tasks", [report.unseen, report.learned_from], report)


def _slices(report: Report) -> Iterator[RenderableType]:
    if report.by and report.slices:
        yield _slice_table(report.by.capitalize(), report.slices, report)


def _slice_table(title: str, slices: Sequence[Slice], report: Report) -> Table:
    k, rows = max(_depth(report), 1), []
    for part in slices:
        for position, (name, arm) in enumerate(part.arms.items()):
            verdict = ""
            if (compared := part.comparison) and name == compared.candidate:
                main = compared[compared.metric]
                verdict = compared.verdict
                if compared.reason in (None, "within_noise"):
                    metric = metric_name(compared.metric, report.k, at_k=compared.metric == "pass_hat")
                    verdict += f": {metric} {points(main.difference)} ({_change(main, points)[1]})"
            label = "" if position else "(none)" if part.name is None else shorten(part.name, 40)
            figures = [f"{arm.tasks:,}", f"{arm.runs:,}", percent(arm.mean), percent(arm.pass_hat[str(k)])]
            rows.append([label, name, *figures[: 3 + (k > 1)], *[verdict] * bool(report.comparison)])
    headers = ["tasks", "runs", *([f"Mean@{k}", f"Pass^{k}"] if k > 1 else ["success"])]
    return table([title, "arm", *headers, *["verdict"] * bool(report.comparison)], rows, numeric=headers)


def _tasks(report: Report) -> Iterator[RenderableType]:
    """The worst few of each kind, under what that kind calls for."""
    arm = report.comparison.candidate if report.comparison else None
    kinds: dict[tuple[str, str], list[str]] = {}
    several_agents = len({task.agent for task in report.tasks}) > 1
    for task in report.tasks:
        if arm in (None, task.arm):
            name = shorten(f"{task.agent}/{task.task}" if several_agents else task.task, 40)
            name += f" in {task.arm}" if arm is None and len(report.arms) > 1 else ""
            shown = task.endings if task.pattern != "scattered" else []
            endings = ", ".join(
                f"{ending.runs}× {shorten(ending.text, 70 // len(shown))}" for ending in shown
            )
            line = f"{name}: {task.passed} of {task.runs} passed" + (f"; {endings}" if endings else "")
            kinds.setdefault((task.pile, task.advice), []).append(line)
    if kinds:
        yield plain("Tasks to look at" + (f" in {arm}" if arm else ""), "bold")
    for (pile, advice), lines in kinds.items():
        kind = "flaky" if pile == "flaky" else "always failing"
        yield _item("-", f"{len(lines):,} {kind}. {advice}")
        more = [f"and {len(lines) - _TASKS_SHOWN:,} more (--json lists all)"] * (len(lines) > _TASKS_SHOWN)
        for line in lines[:_TASKS_SHOWN] + more:
            yield _item("   ", line, "dim")


def _notes(report: Report) -> Iterator[RenderableType]:
    notes = [*(report.comparison.warnings if report.comparison else ()), *report.notes]
    if spent := [
        f"{purpose} {counted(used.calls, 'call')}"
        + ("" if used.cost is None else f" (${_number(used.cost)})")
        for purpose, used in report.spending.items()
        if used.calls
    ]:
        notes.append(
            Note(code="spending", text=f"Surefoot's own spending, not counted above: {', '.join(spent)}.")
        )
    for note in notes:
        yield _item("Warning:", note.text, "yellow") if note.warning else _item("Note:", note.text)


def _gates(report: Report) -> Iterator[RenderableType]:
    for gate in report.gates:
        label = f"--{gate.name.replace('_', '-')} {'passed' if gate.passed else 'FAILED'}:"
        yield _item(label, gate.text, "green" if gate.passed else "bold red")


_SECTIONS = (_headline, _arms, _differences, _unseen, _slices, _tasks, _notes, _gates)


def _item(label: str, text: str, style: str = "") -> Table:
    """Text that wraps clear of its label."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    grid.add_row(plain(label, style), plain(text, style))
    return grid


def _shown(value: float | None, write: Callable[[float], str]) -> str | None:
    return None if value is None else write(value)


def _ranged(rate: float | None, interval: Interval) -> str | None:
    return _shown(rate, lambda _: f"{percent(rate)} ({percent(interval.low)[:-1]}–{percent(interval.high)})")


def _change(found: Difference, write: Callable[[float | None], str], unit: str = "") -> tuple[str, str]:
    return (
        "–" if found.difference is None else write(found.difference) + unit,
        "–" if found.low is None else f"{write(found.low)} to {write(found.high)}",
    )


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def _signed(value: float | None) -> str:
    return "+" * (value is not None and value > 0) + _number(value)
