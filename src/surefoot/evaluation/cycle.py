"""What `--learn` adds: a split of the tasks, and learning from one part of it."""

from collections.abc import Sequence
from hashlib import sha256

from surefoot import terminal
from surefoot.errors import BudgetError, InputError
from surefoot.evaluation.tasks import LEARN, TEST, Task
from surefoot.learning import passes, summary
from surefoot.pipeline.core import Pipeline
from surefoot.probing.prober import Prober
from surefoot.store import RunFilter
from surefoot.text import composed, shorten


def split_tasks(tasks: Sequence[Task]) -> tuple[list[Task], list[Task]]:
    """Those to learn from and those to compare on. Where the file does not say, half each, by a hash."""
    if not any(task.split for task in tasks):
        questions = sorted({_question(task) for task in tasks})
        chosen = set(questions[: len(questions) // 2])
        learn = [task for task in tasks if _question(task) in chosen]
        test = [task for task in tasks if _question(task) not in chosen]
    else:
        if odd := next((task for task in tasks if task.split not in (LEARN, TEST)), None):
            its = f"the split {odd.split!r}" if odd.split else "no split"
            raise InputError(
                f"Task {shorten(odd.id, 60)!r} has {its}. "
                f"With --learn, give every task {LEARN!r} or {TEST!r}, or give none a split."
            )
        learn, test = ([task for task in tasks if task.split == name] for name in (LEARN, TEST))
    if not learn or not test:
        raise InputError(f"--learn needs at least one task in each of the splits {LEARN!r} and {TEST!r}.")
    seen = {_question(task): task.id for task in learn}
    if twin := next((task for task in test if _question(task) in seen), None):
        raise InputError(
            f"Tasks {shorten(seen[_question(twin)], 60)!r} and {shorten(twin.id, 60)!r} have the same input "
            "but are in different splits, so the comparison would not be on unseen tasks. Remove one."
        )
    return learn, test


def _question(task: Task) -> bytes:
    return sha256(repr((composed(task.input).split(), task.commit, task.folder)).encode()).digest()


def learn_from(pipeline: Pipeline, experiment: str, max_calls: int | None) -> None:
    """As `learn`, on one experiment's steps."""
    prober = Prober.for_command(pipeline.settings, pipeline.store, max_calls)
    probing = passes.Probing(prober, pipeline.store, RunFilter(experiment=experiment))
    done = passes.learn(probing)
    probing.outages.raise_if_any()
    if done.stopped and not done.lessons:
        raise BudgetError(summary.stop_in_words(done))
    for line in (*summary.account(done), *([summary.stop_in_words(done)] if done.stopped else [])):
        terminal.note(line)
