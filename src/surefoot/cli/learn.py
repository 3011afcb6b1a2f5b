"""`surefoot learn`."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated

import typer

from surefoot.cli import common
from surefoot.cli.common import moment, spent_in_words
from surefoot.errors import BudgetError
from surefoot.records import Guideline
from surefoot.text import counted


def learn(
    run: Annotated[list[str] | None, typer.Option(help="Only this run. Repeatable.")] = None,
    agent: common.Agent = None,
    experiment: common.Experiment = None,
    task: common.Task = None,
    tags: common.Tags = None,
    since: common.Since = None,
    max_calls: common.MaxCalls = None,
    as_json: common.AsJson = False,
    data: common.Data = None,
) -> None:
    """Turn findings and unstable steps into guidelines, and try each before use. Run again to resume."""
    from surefoot import terminal
    from surefoot.guidelines.files import guideline_as_json
    from surefoot.learning import upkeep
    from surefoot.learning.loop import Loop
    from surefoot.learning.results import explained
    from surefoot.probing.outages import Outages
    from surefoot.probing.prober import Prober
    from surefoot.providers import provider_for
    from surefoot.store import RunFilter

    settings, store = common.open_store(data)
    store.runs.require(run or ())
    only = RunFilter(tuple(run or ()), agent, experiment, task, None, None, tuple(tags or ()), moment(since))
    loop, outages = Loop(settings, store, Prober.for_command(settings, store, max_calls)), Outages()
    common.check_new_steps(settings, store)
    withdrawn = upkeep.after_outcomes(loop)
    upkeep.add_counter_examples(loop)
    waiting = loop.recorded.unstable_steps(only)
    retried: list[Guideline] = []
    try:
        retried = upkeep.try_again(loop, lambda step: provider_for(settings, step.route), outages)
        if waiting:
            loop.learn_all(waiting, outages)
    except BudgetError as error:
        terminal.note(f"Stopped with {counted(len(waiting) - len(loop.lessons), 'step')} left. {error}")
    withdrawn += [guideline for guideline in retried if guideline.status == "retired"]

    learned = [guideline for result, guideline in loop.lessons if guideline and result == "learned"]
    results, spent = loop.results, loop.prober.budget.spent
    if as_json:
        common.print_json(
            {
                "steps": results,
                "left": len(waiting) - results.total(),
                "learned": list(map(guideline_as_json, learned)),
                "retired": list(map(guideline_as_json, withdrawn)),
                "retried": [guideline.id for guideline in retried],
                "spent": asdict(spent),
            }
        )
    else:
        lines = list(map(common.withdrawal_in_words, withdrawn))
        if retried:
            lines.append(f"Tried {counted(len(retried), 'guideline')} again, under a new model or prompt.")
        if waiting:
            lines.append(f"Learned {counted(len(learned), 'guideline')}. Spent {spent_in_words(spent)}.")
            lines += [f"Of {counted(results.total(), 'unstable step')}:", *explained(results)]
            lines += _unverified(learned, settings.inject.unverified)
        else:
            hint = " `surefoot analyze` probes the recorded steps." if store.steps.unprobed(only) else ""
            lines.append(f"No step is known to be unstable.{hint}")
        if learned or results["held"]:
            lines.append("`surefoot guidelines list` shows them.")
        for line in lines:
            terminal.say(line)
    outages.raise_if_any()


def _unverified(learned: list[Guideline], policy: str) -> Iterator[str]:
    if policy != "always" and (count := sum(not guideline.verified for guideline in learned)):
        where = "only in `ab` mode and evals" if policy == "compared" else "nowhere"
        yield (
            f"Unverified, with no outcome behind them: {count}. Such guidelines are injected {where} "
            "until an outcome or `surefoot guidelines approve` backs them."
        )
