"""The report in a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from surefoot.reports.arm_table import arm_table
from surefoot.reports.divergence_view import divergence_section
from surefoot.reports.findings import findings_section
from surefoot.reports.model import Note, Report, Slice
from surefoot.reports.paragraphs import paragraph
from surefoot.reports.rows import difference_rows, in_a_sentence, slice_rows
from surefoot.reports.wording import number, percent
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
        yield paragraph(in_a_sentence(*report.arms.values()), "bold")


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
    if rows := [cells for cells, _ in difference_rows(compared, report.k)]:
        headers = [compared.baseline, compared.candidate, "difference", "95% interval"]
        yield table(["Compared", *headers], rows, numeric=headers)
        if compared.mean.tasks:
            yield plain(f"Method: {compared.method}.", "dim")


def _unseen(report: Report) -> Iterator[RenderableType]:
    if report.unseen and report.learned_from:
        yield _slice_table("Tasks", [report.unseen, report.learned_from], report)


def _slices(report: Report) -> Iterator[RenderableType]:
    if report.by and report.slices:
        yield _slice_table(report.by.capitalize(), report.slices, report)


def _slice_table(title: str, slices: Sequence[Slice], report: Report) -> Table:
    headers, rows, numeric = slice_rows(title, slices, report)
    return table(headers, rows, numeric=numeric)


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


_SECTIONS = (
    _headline,
    _arms,
    _differences,
    _unseen,
    _slices,
    _tasks,
    divergence_section,
    findings_section,
    _notes,
    _gates,
)
