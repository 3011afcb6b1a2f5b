"""The report in a terminal."""

import textwrap
from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from surefoot.divergence.points import point_in_words
from surefoot.reports import tables
from surefoot.reports.model import Report, TaskDivergence
from surefoot.reports.wording import (
    arm_in_words,
    branch_in_words,
    dollars,
    findings_in_words,
    pass_rate_in_words,
    percent,
    repairs_in_words,
)
from surefoot.terminal import console, plain, table
from surefoot.text import counted, printable, shorten, shorten_among

_TASKS_SHOWN = 3
_GROUPS_SHOWN = 5
_BRANCHES_SHOWN = 4
_FINDINGS_SHOWN = 8
_POINTS_SHOWN = 5
_FALLEN_SHOWN = 8
_STYLES = {"better": "bold green", "worse": "bold red", "inconclusive": "bold"}

_Section = Iterator[RenderableType]


def print_report(report: Report) -> None:
    sections = [
        *(each(report) for each in (_headline, _arms, _differences)),
        *(_slices(each) for each in tables.slice_tables(report)),
        *(each(report) for each in (_points, _tasks, _divergence, _findings, _notes, _fallen, _gates)),
    ]
    out = console()
    for position, section in enumerate(filter(None, map(list, sections))):
        if position:
            out.print()
        for part in section:
            out.print(part)


def _wrapped(text: str, style: str = "", label: str = "") -> Text:
    """Text that wraps clear of its label, and never within a flag."""
    lines = textwrap.wrap(
        printable(text),
        max(console().width, 40),
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_on_hyphens=False,
    )
    return Text("\n".join(lines), style)


def _headline(report: Report) -> _Section:
    if compared := report.comparison:
        yield _wrapped(compared.summary, _STYLES[compared.verdict])
    elif len(report.arms) == 1:
        yield _wrapped(arm_in_words(next(iter(report.arms.values())), report.k), "bold")


def _arms(report: Report) -> _Section:
    if len(report.arms) > tables.ARM_COLUMNS:
        yield from _slices(tables.all_arms_table(report))
    elif report.arms:
        yield table(["", *report.arms], tables.arm_rows(report), numeric=report.arms)
        rated = {name: arm for name, arm in report.arms.items() if arm.success_known}
        if rated or any(arm.same_hat for arm in report.arms.values()):
            yield _wrapped("Brackets hold 95% intervals.", "dim")
        for name, arm in rated.items():
            if 2 < arm.depth <= 10:
                curve = ", ".join(percent(point.pass_hat) for point in arm.curve)
                yield _wrapped(f"Pass^1 to Pass^{arm.depth} in {name}: {curve}.", "dim")


def _differences(report: Report) -> _Section:
    compared = report.comparison
    if compared and (rows := [cells for cells, _ in tables.difference_rows(compared, report.k)]):
        headers = [compared.baseline, compared.candidate, "difference", "95% interval"]
        yield table(["Compared", *headers], rows, numeric=headers)
        if compared.mean.tasks:
            yield plain(f"Method: {compared.method}.", "dim")


def _slices(found: tables.SliceTable) -> _Section:
    yield table(found.headers, found.rows, numeric=found.numeric)


def _points(report: Report) -> _Section:
    if report.points:
        yield plain("Decision points, worst first", "bold")
    for point in report.points[:_POINTS_SHOWN]:
        guided = f" Guidelines: {', '.join(point.guidelines)}." if point.guidelines else ""
        yield _wrapped(shorten(point_in_words(dict(point)) + guided, 400), label="- ")
    if hidden := report.points[_POINTS_SHOWN:]:
        yield _wrapped(f"And {len(hidden):,} more (--json lists all).", "dim")


def _tasks(report: Report) -> _Section:
    """The worst few of each kind, under what that kind calls for."""
    arm = report.comparison.candidate if report.comparison else None
    kinds: dict[tuple[str, str], list[str]] = {}
    several_agents = len({task.agent for task in report.tasks}) > 1
    for task in report.tasks:
        if arm in (None, task.arm):
            name = shorten(f"{task.agent}/{task.task}" if several_agents else task.task, 40)
            name += f" in {task.arm}" if arm is None and len(report.arms) > 1 else ""
            shown = task.endings if task.pattern != "scattered" else []
            texts = [each.text for each in shown]
            finals = ", ".join(
                f"{it.runs}× {shorten_among(it.text, texts, 100 // len(shown))}" for it in shown
            )
            line = f"{name}: {task.passed} of {task.runs} passed" + (f"; {finals}" if finals else "")
            kinds.setdefault((task.pile, task.advice), []).append(line)
    if kinds:
        yield plain("Tasks to look at" + (f" in {arm}" if arm else ""), "bold")
    for (category, advice), lines in kinds.items():
        kind = "flaky" if category == "flaky" else "always failing"
        yield _wrapped(f"{len(lines):,} {kind}. {advice}", label="- ")
        more = [f"and {len(lines) - _TASKS_SHOWN:,} more (--json lists all)"] * (len(lines) > _TASKS_SHOWN)
        for line in lines[:_TASKS_SHOWN] + more:
            yield _wrapped(line, "dim", "    ")


def _divergence(report: Report) -> _Section:
    found = report.divergence
    if not found.examined:
        return
    yield plain("Where passing and failing runs diverge", "bold")
    several_agents = len({group.agent for group in found.contrasts}) > 1
    shown = found.contrasts[:_GROUPS_SHOWN]
    for group in shown:
        scope = f" of {group.agent}" * several_agents + f" in {group.arm}" * (len(report.arms) > 1)
        yield _wrapped(f"{counted(len(group.tasks), 'task')}{scope}. {group.summary}", label="- ")
        # The fewer groups there are, the more examples each has room for.
        room = _GROUPS_SHOWN // len(shown)
        for task in group.tasks[:room]:
            yield from _task_divergence(task)
        if rest := [shorten(task.task, 20) for task in group.tasks[room:]]:
            more = f" and {len(rest) - 8:,} more" * (len(rest) > 8)
            names = ", ".join(rest[:8]) + more
            yield _wrapped(f"Also in task{'s' * (len(rest) > 1)} {names}.", "dim", "    ")
    closing = []
    if hidden := found.contrasts[_GROUPS_SHOWN:]:
        tasks = sum(len(group.tasks) for group in hidden)
        closing.append(f"Runs diverge in other ways in {counted(tasks, 'more task')} (see --task or --json).")
    if found.unexplained:
        closing.append(
            f"In {counted(found.unexplained, 'flaky task')}, no action or answer tells them apart."
        )
    if any(not task.strong for group in shown for task in group.tasks):
        closing.append(
            "Weak evidence rests on so few runs that luck may explain it: run the task more often."
        )
    if closing:
        yield _wrapped(" ".join(closing), "dim")


def _task_divergence(task: TaskDivergence) -> _Section:
    strength = f"strong evidence: luck splits runs this well at most {percent(task.chance)} of the time"
    name, branches = shorten(task.task, 40), task.sides
    yield _wrapped(f"Task {name} ({strength if task.strong else 'weak evidence'})", label="    ")
    for branch in tables.outer_branches(branches, _BRANCHES_SHOWN):
        decision = shorten_among(branch.decision, (each.decision for each in branches), 240)
        yield _wrapped(f"{decision} ({branch_in_words(branch)})", label="      ")
    if hidden := branches[_BRANCHES_SHOWN - 1 : -1]:
        runs, passed = sum(branch.runs for branch in hidden), sum(branch.passed for branch in hidden)
        yield _wrapped(f"others ({counted(runs, 'run')}, {passed:,} passed)", label="      ")
    failing = next(place for place in branches[0].places if not place.passed)
    passing = next(place for place in branches[-1].places if place.passed)
    if failing.number and passing.number:
        both = (f"step {place.number} of run {place.run}" for place in (failing, passing))
        yield _wrapped(f"See {' and '.join(both)}.", "dim", "      ")


def _findings(report: Report) -> _Section:
    if report.findings:
        yield plain("Findings in the replies that the agent got", "bold")
        rows = [
            (
                shorten(row.check, 30),
                shorten(row.tool or "–", 40),
                row.steps,
                row.runs,
                pass_rate_in_words(row),
            )
            for row in report.findings[:_FINDINGS_SHOWN]
        ]
        headers = ["check", "tool", "steps", "runs", "of those, passed"]
        yield table(headers, rows, numeric=headers[2:])
        if hidden := report.findings[_FINDINGS_SHOWN:]:
            yield _wrapped(f"And {len(hidden):,} more (--json lists all).", "dim")
        summary = findings_in_words(report)
        if not any(arm.steadying for arm in report.arms.values()):
            summary += " `steady.checks` repairs such replies, and `surefoot learn` learns from them."
        yield _wrapped(summary)
    for name, arm in report.arms.items():
        if drawn := arm.steadying:
            yield _wrapped(
                f"Steadying in {name} drew {counted(drawn.samples - drawn.steps, 'extra sample')} over "
                f"{counted(drawn.steps, 'step')}, and changed the reply at {drawn.changed:,}. "
                f"The arm's cost and time include them. {repairs_in_words(drawn)}"
            )


def _notes(report: Report) -> _Section:
    for note in (*(report.comparison.warnings if report.comparison else ()), *report.notes):
        yield _wrapped(note.text, *(("yellow", "Warning: ") if note.warning else ("", "Note: ")))
    if spent := [
        f"{purpose} {counted(used.calls, 'call')}" + ("" if used.cost is None else f" ({dollars(used.cost)})")
        for purpose, used in report.spending.items()
        if used.calls
    ]:
        yield _wrapped(f"Surefoot's own spending, not counted above: {', '.join(spent)}.", label="Note: ")


def _fallen(report: Report) -> _Section:
    if rows := tables.fallen_rows(report):
        yield table(tables.FALLEN_HEADERS, rows[:_FALLEN_SHOWN], numeric=tables.FALLEN_HEADERS[1:])
        if hidden := rows[_FALLEN_SHOWN:]:
            yield _wrapped(f"And {len(hidden):,} more (--json lists all).", "dim")


def _gates(report: Report) -> _Section:
    for gate in report.gates:
        label = f"{gate.flag} {'passed' if gate.passed else 'FAILED'}: "
        yield _wrapped(label + gate.text, "green" if gate.passed else "bold red")
