"""`surefoot learn`."""

from typing import Annotated

import typer

from surefoot.cli import common
from surefoot.cli.common import moment, spent_in_words


def learn(
    run: Annotated[list[str] | None, typer.Option(help="Only this run. Repeatable.")] = None,
    agent: common.Agent = None,
    experiment: common.Experiment = None,
    task: common.Task = None,
    tags: common.Tags = None,
    since: common.Since = None,
    max_calls: common.MaxCalls = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what it would spend.")] = False,
    as_json: common.AsJson = False,
    data: common.Data = None,
) -> None:
    """Probe what is needed, turn findings and flips into guidelines, and try each. Run again to resume."""
    from surefoot import terminal
    from surefoot.learning import passes, summary
    from surefoot.probing.prober import Prober
    from surefoot.store import RunFilter

    settings, store = common.open_store(data)
    store.runs.require(run or ())
    only = RunFilter(tuple(run or ()), agent, experiment, task, None, None, tuple(tags or ()), moment(since))
    probing = passes.Probing(Prober.for_command(settings, store, max_calls), store, only)
    done = passes.learn(probing, dry_run=dry_run)
    if done.stopped:
        terminal.note(summary.stop_in_words(done))
    if as_json:
        common.print_json(done.as_json())
    elif dry_run:
        for line in summary.forecast(done):
            terminal.say(line)
    else:
        spent = f"Spent {spent_in_words(probing.prober.budget.spent)}."
        for line in (*map(common.withdrawal_in_words, done.withdrawn), *summary.account(done), spent):
            terminal.say(line)
    probing.outages.raise_if_any()
