"""The decisions at which flaky tasks' runs part, grouped across tasks and ranked by evidence."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping

from surefoot.divergence.analysis import MAX_RUNS, STRONG, Divergence, divergence_of
from surefoot.reports.model import Contrast, Divergences, Note, Place, Side, TaskDivergence
from surefoot.reports.trajectories import Courses, TaskKey
from surefoot.text import counted, shorten

_DECISION_WIDTH = 600


def divergences(
    courses: Courses, graded: Mapping[tuple[str, str, str], int]
) -> tuple[Divergences, list[Note]]:
    """`graded` counts each flaky task's runs that have an outcome and no error."""
    groups: dict[Hashable, list[tuple[TaskKey, Divergence]]] = {}
    for key, its_courses in courses.flaky.items():
        if found := divergence_of(its_courses):
            groups.setdefault((key[0], key[2], _summary(found)), []).append((key, found))
    ranked = sorted(groups.values(), key=_evidence, reverse=True)
    section = Divergences(
        examined=len(courses.flaky),
        left_out=courses.flaky_left_out,
        unexplained=len(courses.flaky) - sum(map(len, ranked)),
        contrasts=list(map(_contrast, ranked)),
    )
    limits = []
    if section.left_out:
        limits.append(
            f"Runs were aligned for the {section.examined:,} of {section.examined + section.left_out:,} "
            "flaky tasks with the most to compare. Narrow the report, as with --task, to see others."
        )
    if cut := sum(graded[agent, task, arm] > MAX_RUNS for agent, task, arm in courses.flaky if task):
        limits.append(f"In {counted(cut, 'task')}, only {MAX_RUNS} of the latest runs were aligned.")
    return section, [Note(code="divergence_bounded", text=" ".join(limits))] if limits else []


def _evidence(group: list[tuple[TaskKey, Divergence]]) -> tuple[bool, bool, float]:
    """What one task shows clearly, then what matters, then how much all the tasks show together."""
    strong = any(found.chance <= STRONG for _, found in group)
    return strong, strong or not group[0][1].incidental, -sum(math.log(found.weight) for _, found in group)


def _contrast(group: list[tuple[TaskKey, Divergence]]) -> Contrast:
    group = sorted(group, key=lambda entry: (entry[1].chance, entry[1].weight))
    (agent, _, arm), first = group[0]
    return Contrast(
        agent=agent,
        arm=arm,
        tool=first.tool,
        summary=_summary(first),
        tasks=[_task(task or "", found) for (_, task, _), found in group],
    )


def _task(name: str, found: Divergence) -> TaskDivergence:
    return TaskDivergence(
        task=name,
        kind=found.kind,
        arguments=list(found.arguments),
        separates=found.separates,
        chance=found.chance,
        strong=found.chance <= STRONG,
        sides=[
            Side(
                decision=shorten(side.decision, _DECISION_WIDTH),
                tool=side.tool,
                runs=len(side.places),
                passed=side.passed,
                places=[
                    Place(run=place.run_id, step=place.step_id, number=place.step, passed=place.passed)
                    for place in side.places
                ],
            )
            for side in found.sides
        ],
    )


def _summary(found: Divergence) -> str:
    """The contrast without a task's particulars, so that tasks which share it fall together."""
    tool, (these, those) = shorten(found.tool or "", 80), ("Passing", "failing")
    if not found.helps:
        these, those = "Failing", "passing"
    if found.kind == "answer":
        return "Passing and failing runs give different answers."
    if found.kind == "arguments":
        return f"Passing and failing runs call {tool} with different arguments."
    if found.ahead_of:
        return f"{these} runs call {tool} before {shorten(found.ahead_of, 80)}, and {those} runs after it."
    if not tool:
        return f"{these} runs change something where {those} runs change nothing."
    return f"{these} runs call {tool} where {those} runs do not."
