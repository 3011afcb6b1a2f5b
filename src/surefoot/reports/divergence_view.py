"""The terminal's section on where passing and failing runs part."""

from __future__ import annotations

from collections.abc import Iterator

from rich.console import RenderableType

from surefoot.reports.model import Report, TaskDivergence
from surefoot.reports.paragraphs import paragraph
from surefoot.reports.rows import side_record
from surefoot.reports.wording import percent
from surefoot.terminal import plain
from surefoot.text import counted, shorten

_CONTRASTS_SHOWN = 5
_SIDES_SHOWN = 4


def divergence_section(report: Report) -> Iterator[RenderableType]:
    found = report.divergence
    if not found.examined:
        return
    yield plain("Where passing and failing runs part", "bold")
    several_agents = len({contrast.agent for contrast in found.contrasts}) > 1
    shown = found.contrasts[:_CONTRASTS_SHOWN]
    for contrast in shown:
        scope = f" of {contrast.agent}" * several_agents + f" in {contrast.arm}" * (len(report.arms) > 1)
        yield paragraph(f"{counted(len(contrast.tasks), 'task')}{scope}. {contrast.summary}", label="- ")
        # The fewer contrasts there are, the more examples each has room for.
        room = _CONTRASTS_SHOWN // len(shown)
        for task in contrast.tasks[:room]:
            yield from _parting(task)
        if rest := [shorten(task.task, 20) for task in contrast.tasks[room:]]:
            more = f" and {len(rest) - 8:,} more" * (len(rest) > 8)
            yield paragraph(
                f"Also in task{'s' * (len(rest) > 1)} {', '.join(rest[:8])}{more}.", "dim", "    "
            )
    closing = []
    if hidden := found.contrasts[_CONTRASTS_SHOWN:]:
        tasks = sum(len(contrast.tasks) for contrast in hidden)
        closing.append(f"Runs part in other ways in {counted(tasks, 'more task')} (see --task or --json).")
    if found.unexplained:
        closing.append(
            f"In {counted(found.unexplained, 'flaky task')}, no action or answer tells them apart."
        )
    if any(not task.strong for contrast in shown for task in contrast.tasks):
        closing.append("A lead rests on so few runs that luck may explain it: run the task more often.")
    if closing:
        yield paragraph(" ".join(closing), "dim")


def _parting(task: TaskDivergence) -> Iterator[RenderableType]:
    strength = f"strong: luck splits runs this well at most {percent(task.chance)} of the time"
    yield paragraph(f"Task {shorten(task.task, 40)} ({strength if task.strong else 'a lead'})", label="    ")
    # Sides run from failing to passing, so the two ends hold the contrast.
    hidden = task.sides[_SIDES_SHOWN - 1 : -1]
    for side in task.sides[:-1][: _SIDES_SHOWN - 1] + task.sides[-1:]:
        yield paragraph(f"{shorten(side.decision, 240)} ({side_record(side)})", label="      ")
    if hidden:
        runs, passed = sum(side.runs for side in hidden), sum(side.passed for side in hidden)
        yield paragraph(f"others ({counted(runs, 'run')}, {passed:,} passed)", label="      ")
    failing = next(place for place in task.sides[0].places if not place.passed)
    passing = next(place for place in task.sides[-1].places if place.passed)
    if failing.number and passing.number:
        both = (f"step {place.number} of run {place.run}" for place in (failing, passing))
        yield paragraph(f"See {' and '.join(both)}.", "dim", "      ")
