"""What `--learn` adds: a split of the tasks, and learning from one side of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from surefoot import terminal
from surefoot.errors import BudgetError, InputError
from surefoot.evaluation.tasks import LEARN, TEST, Task
from surefoot.learning.loop import Learner
from surefoot.learning.recorded import Casebook
from surefoot.learning.results import EXPLANATIONS, Result
from surefoot.pipeline.core import Pipeline
from surefoot.probing.budget import Budget
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober
from surefoot.providers import Provider, provider_for
from surefoot.records import Probe, Step
from surefoot.store import RunFilter
from surefoot.text import composed, counted, shorten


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
    """As `analyze` and then `learn`, on one experiment's steps. Raises BudgetError if probing uses it all."""
    settings, store, only = pipeline.settings, pipeline.store, RunFilter(experiment=experiment)
    prober = Prober(settings, Budget(settings.probe, store.ledger, calls=max_calls))

    def provider(step: Step) -> Provider:
        return provider_for(settings, step.route)

    outages = Outages()
    if unprobed := store.steps.unprobed(only):
        with terminal.ProgressBar("Probing", len(unprobed)) as progress:

            def keep(step: Step, probe: Probe) -> None:
                store.steps.save_probe(step.id, probe)
                progress.advance()

            prober.probe_all(store.steps.each(unprobed), provider, keep, outages)
    outages.raise_if_any()
    casebook, results = Casebook(settings, store), Counter[Result]()
    if not (unstable := casebook.unstable_steps(only)):
        terminal.note("No step was found to be unstable, so there was nothing to learn.")
        return
    learner = Learner(casebook, prober)
    try:
        with terminal.ProgressBar("Learning", len(unstable)) as progress:
            for step in store.steps.each(unstable):
                results[learner.learn(step, provider(step)).result] += 1
                progress.advance()
    except BudgetError as error:
        terminal.note(
            f"Learning stopped with {counted(len(unstable) - results.total(), 'step')} left. {error}"
        )
    terminal.note(f"Learned {counted(results['learned'], 'guideline')}. Of the unstable steps:")
    for result, count in results.most_common():
        terminal.note(f"{count:>6,} {EXPLANATIONS[result]}")
