"""The report in a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from surefoot.reports.arm_table import arm_table
from surefoot.reports.divergence_view import divergence_section
from surefoot.reports.model import ArmReport, Comparison, Difference, Note, Report, Slice
from surefoot.reports.paragraphs import paragraph
from surefoot.reports.wording import MEASURE_NAMES, metric_name, number, percent, points
from surefoot.terminal import console, plain, table
from surefoot.text import counted, shorten

_TASKS_SHOWN = 3
_ARM_COLUMNS = 4  # with more arms than this, each gets a row
_STYLES = {"better": "bold green", "worse": "bold red", "inconclusive": "bold"}


def print_report(report: Report) -> None:
    out = console()
    for position, section in enumerate(filter(None, (list(each(report)) for each in _SECTIONS))):
        if position:
            out.print()
        for part in section:
            out.print(part)


def _headline(report: Report) -> Iterator[RenderableType]:
    if compared := report.comparison:
        yield paragraph(compared.summary, _STYLES[compared.verdict])
    elif len(report.arms) == 1:
        yield paragraph(_in_a_sentence(*report.arms.values()), "bold")


def _in_a_sentence(arm: ArmReport) -> str:
    if not arm.success_known:
        return f"{counted(arm.runs, 'run')} of {counted(arm.tasks, 'task')}, none with an outcome."
    if arm.errored and arm.ungraded:
        return (
            f"{percent(arm.graded_success)} of the graded runs passed. "
            f"{percent(arm.error_rate)} of all runs ended in an error."
        )
    once, k = f"A run passes {percent(arm.mean)} of the time.", str(arm.depth)
    if arm.depth == 1 or 2 * arm.tasks_at[k] < arm.tasks_at["1"]:
        return once
    runs = "Both runs" if arm.depth == 2 else f"All {k} runs"
    return f"{once} {runs} of a task pass {percent(arm.pass_hat[k])} of the time."


def _arms(report: Report) -> Iterator[RenderableType]:
    if len(report.arms) > _ARM_COLUMNS:
        yield _slice_table("", [Slice(name="", arms=dict(report.arms), comparison=report.comparison)], report)
    elif report.arms:
        yield arm_table(report)
        rated = {name: arm for name, arm in report.arms.items() if arm.success_known}
        if rated:
            yield paragraph("Brackets hold 95% intervals.", "dim")
        for name, arm in rated.items():
            if 2 < arm.depth <= 10:
                curve = ", ".join(percent(rate) for rate in arm.pass_hat.values() if rate is not None)
                yield paragraph(f"Pass^1 to Pass^{arm.depth} in {name}: {curve}.", "dim")


def _differences(report: Report) -> Iterator[RenderableType]:
    compared = report.comparison
    if compared is None:
        return
    rates = {
        f"Pass^{report.k}": compared.pass_hat,
        _mean_name(compared, report.k): compared.mean,
        "Step agreement": compared.agreement,
    }
    amounts = [(MEASURE_NAMES[name], found) for name, found in compared.measures.items()] + list(
        compared.metrics.items()
    )
    rows = [
        [label, percent(found.baseline), percent(found.candidate), *_change(found, points, " points")]
        for label, found in rates.items()
        if found.tasks
    ] + [
        [label, number(found.baseline), number(found.candidate), *_change(found, _signed)]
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
    k, rows = max(report.depth, 1), []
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
            rates = (arm.mean, arm.pass_hat[str(k)]) if arm.success_known else (None, None)
            figures = [f"{arm.tasks:,}", f"{arm.runs:,}", *map(percent, rates)]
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
                f"{ending.runs}× {shorten(ending.text, 100 // len(shown))}" for ending in shown
            )
            line = f"{name}: {task.passed} of {task.runs} passed" + (f"; {endings}" if endings else "")
            kinds.setdefault((task.pile, task.advice), []).append(line)
    if kinds:
        yield plain("Tasks to look at" + (f" in {arm}" if arm else ""), "bold")
    for (pile, advice), lines in kinds.items():
        kind = "flaky" if pile == "flaky" else "always failing"
        yield paragraph(f"{len(lines):,} {kind}. {advice}", label="- ")
        more = [f"and {len(lines) - _TASKS_SHOWN:,} more (--json lists all)"] * (len(lines) > _TASKS_SHOWN)
        for line in lines[:_TASKS_SHOWN] + more:
            yield paragraph(line, "dim", "    ")


def _notes(report: Report) -> Iterator[RenderableType]:
    notes = [*(report.comparison.warnings if report.comparison else ()), *report.notes]
    if spent := [
        f"{purpose} {counted(used.calls, 'call')}" + ("" if used.cost is None else f" (${number(used.cost)})")
        for purpose, used in report.spending.items()
        if used.calls
    ]:
        notes.append(
            Note(code="spending", text=f"Surefoot's own spending, not counted above: {', '.join(spent)}.")
        )
    for note in notes:
        yield paragraph(note.text, *(("yellow", "Warning: ") if note.warning else ("", "Note: ")))


def _gates(report: Report) -> Iterator[RenderableType]:
    for gate in report.gates:
        label = f"--{gate.name.replace('_', '-')} {'passed' if gate.passed else 'FAILED'}: "
        yield paragraph(label + gate.text, "green" if gate.passed else "bold red")


_SECTIONS = (_headline, _arms, _differences, _unseen, _slices, _tasks, divergence_section, _notes, _gates)


def _change(found: Difference, write: Callable[[float | None], str], unit: str = "") -> tuple[str, str]:
    return (
        "–" if found.difference is None else write(found.difference) + unit,
        "–" if found.low is None else f"{write(found.low)} to {write(found.high)}",
    )


def _signed(value: float | None) -> str:
    return "+" * (value is not None and value > 0) + number(value)
