"""`surefoot learn`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    Agent,
    AsJson,
    Data,
    Experiment,
    MaxCalls,
    Since,
    Tags,
    Task,
    check_new_steps,
    moment,
    open_store,
    print_json,
    spent_in_words,
    withdrawal_in_words,
)
from surefoot.errors import BudgetError, ModelError
from surefoot.records import Guideline, Spending
from surefoot.text import counted

if TYPE_CHECKING:
    from surefoot.learning.results import Result


def learn(
    run: Annotated[list[str] | None, typer.Option(help="Only this run. Repeatable.")] = None,
    agent: Agent = None,
    experiment: Experiment = None,
    task: Task = None,
    tags: Tags = None,
    since: Since = None,
    max_calls: MaxCalls = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Turn findings and unstable steps into guidelines, and try each before use. Run again to resume."""
    from surefoot import terminal
    from surefoot.guidelines.files import guideline_as_json
    from surefoot.learning import upkeep
    from surefoot.learning.loop import Learner
    from surefoot.learning.recorded import Casebook
    from surefoot.learning.results import Lesson
    from surefoot.probing.budget import Budget
    from surefoot.probing.outages import Outages
    from surefoot.probing.prober import Prober
    from surefoot.providers import provider_for
    from surefoot.store import RunFilter

    settings, store = open_store(data)
    store.runs.require(run or ())
    only = RunFilter(tuple(run or ()), agent, experiment, task, None, None, tuple(tags or ()), moment(since))
    budget = Budget(settings.probe, store.ledger, calls=max_calls)
    casebook, prober = Casebook(settings, store), Prober(settings, budget)
    check_new_steps(settings, store)
    withdrawn = upkeep.after_outcomes(casebook, None)
    upkeep.narrow_reaches(casebook)
    waiting = casebook.unstable_steps(only)
    lessons: list[Lesson] = []
    retried: list[Guideline] = []
    outages = Outages()
    try:
        retried = upkeep.try_again(casebook, prober, lambda step: provider_for(settings, step.route), outages)
        if waiting:
            learner = Learner(casebook, prober)
            with terminal.ProgressBar("Learning", len(waiting)) as progress:
                for step in store.steps.each(waiting):
                    if not outages.given_up_on(step):
                        try:
                            lessons.append(learner.learn(step, provider_for(settings, step.route)))
                            outages.note(step, None)
                        except ModelError as error:
                            outages.note(step, error)
                    progress.advance()
    except BudgetError as error:
        terminal.note(f"Stopped with {counted(len(waiting) - len(lessons), 'step')} left. {error}")
    withdrawn += [guideline for guideline in retried if guideline.status == "retired"]

    results = Counter(lesson.result for lesson in lessons)
    learned = [lesson.guideline for lesson in lessons if lesson.guideline and lesson.result == "learned"]
    if as_json:
        print_json(
            {
                "steps": results,
                "left": len(waiting) - len(lessons),
                "learned": list(map(guideline_as_json, learned)),
                "retired": list(map(guideline_as_json, withdrawn)),
                "retried": [guideline.id for guideline in retried],
                "spent": asdict(budget.spent),
            }
        )
    else:
        for guideline in withdrawn:
            terminal.say(withdrawal_in_words(guideline))
        if retried:
            terminal.say(f"Tried {counted(len(retried), 'guideline')} again, under a new model or prompt.")
        if waiting:
            _print(results, learned, budget.spent, settings.inject.unverified)
        else:
            hint = " `surefoot analyze` probes the recorded steps." if store.steps.unprobed(only) else ""
            terminal.say(f"No step is known to be unstable.{hint}")
    outages.raise_if_any()


def _print(results: Counter[Result], learned: list[Guideline], spent: Spending, policy: str) -> None:
    from surefoot import terminal
    from surefoot.learning.results import EXPLANATIONS

    terminal.say(f"Learned {counted(len(learned), 'guideline')}. Spent {spent_in_words(spent)}.")
    terminal.say(f"Of {counted(results.total(), 'unstable step')}:")
    for result, count in results.most_common():
        terminal.say(f"{count:>6,} {EXPLANATIONS[result]}")
    unverified = sum(not guideline.verified for guideline in learned)
    if unverified and policy != "always":
        where = "only in `ab` mode and evals" if policy == "compared" else "nowhere"
        terminal.say(
            f"Unverified, with no outcome behind them: {unverified}. Such guidelines are injected {where} "
            "until an outcome or `surefoot guidelines approve` backs them."
        )
    if learned or results["held"]:
        terminal.say("`surefoot guidelines list` shows them.")
