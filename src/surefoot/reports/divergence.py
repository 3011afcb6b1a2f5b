"""The decisions at which flaky tasks' runs diverge, grouped across tasks and ranked by evidence."""

import math
from collections import defaultdict
from collections.abc import Sequence

from surefoot.divergence.analysis import MAX_RUNS, STRONG, Divergence, divergence_of
from surefoot.reports.model import DivergenceGroup, Divergences, Note, Report, TaskDivergence
from surefoot.reports.repeats import RepeatedTask, worth_reading
from surefoot.store.summaries import RunSummary
from surefoot.text import counted

_Group = list[tuple[RunSummary, Divergence]]  # each task, by one of its runs


def add_divergence(report: Report, tasks: Sequence[RepeatedTask]) -> None:
    flaky = worth_reading(tasks, "flaky")
    examined = [task for task in flaky if task.actions is not None]
    groups: dict[tuple[str, str, str], _Group] = defaultdict(list)
    for task in examined:
        if found := divergence_of(task.actions or []):
            run = task.runs[0]
            groups[run.agent, run.arm, found.summary].append((run, found))
    report.divergence = Divergences(
        examined=len(examined),
        left_out=len(flaky) - len(examined),
        unexplained=len(examined) - sum(map(len, groups.values())),
        contrasts=[_reported(group) for group in sorted(groups.values(), key=_evidence, reverse=True)],
    )
    limits = []
    if report.divergence.left_out:
        limits.append(
            f"Runs were aligned for the {len(examined):,} of {len(flaky):,} "
            "flaky tasks with the most to compare. Narrow the report, as with --task, to see others."
        )
    graded = (sum(run.passed is not None and run.error is None for run in task.runs) for task in examined)
    if cut := sum(count > MAX_RUNS for count in graded):
        limits.append(f"In {counted(cut, 'task')}, only {MAX_RUNS} of the latest runs were aligned.")
    if limits:
        report.notes.append(Note(code="divergence_bounded", text=" ".join(limits)))


def _evidence(group: _Group) -> tuple[bool, bool, float]:
    """What one task shows clearly, then what matters, then how much all the tasks show together."""
    strong = any(found.chance <= STRONG for _, found in group)
    return strong, strong or not group[0][1].incidental, -sum(math.log(found.weight) for _, found in group)


def _reported(group: _Group) -> DivergenceGroup:
    group = sorted(group, key=lambda entry: (entry[1].chance, entry[1].weight))
    tasks = [
        TaskDivergence(**found._asdict(), task=run.task, strong=found.chance <= STRONG, sides=found.branches)
        for run, found in group
    ]
    run, best = group[0]
    return DivergenceGroup(agent=run.agent, arm=run.arm, tool=best.tool, summary=best.summary, tasks=tasks)
