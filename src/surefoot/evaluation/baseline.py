"""The null baseline: what an agent scores by always giving the commonest expected answer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from surefoot.evaluation.grading import Answer, GraderError, Services
from surefoot.evaluation.tasks import Task
from surefoot.records import Json


def null_baseline(tasks: Sequence[Task]) -> Json | None:
    """The answer, and by task whether it passes. Tasks graded by a judge or the user's code are left out."""
    graded = [(task, task.grader) for task in tasks if task.grader and task.grader.mechanical]
    ideals = Counter(grader.ideal(task.expected) for task, grader in graded)
    del ideals[None]
    if not ideals:
        return None
    answer, services, passes = ideals.most_common(1)[0][0] or "", Services(), {}
    for task, grader in graded:
        with suppress(GraderError):
            passes[task.id] = grader.grade(Answer(answer, task.input, task.expected), services).passed
    return {"answer": answer, "passes": passes}
