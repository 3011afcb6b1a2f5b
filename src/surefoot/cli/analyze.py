"""`surefoot analyze`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    Agent,
    Arm,
    AsJson,
    Data,
    Experiment,
    MaxCalls,
    Since,
    Tags,
    Task,
    moment,
    open_store,
    print_json,
    spent_in_words,
)
from surefoot.records import Json
from surefoot.text import counted, shorten

if TYPE_CHECKING:
    from surefoot.learning.passes import Probing

_DECISIONS_SHOWN = 3


def analyze(
    run: Annotated[list[str] | None, typer.Option(help="Only this run. Repeatable.")] = None,
    agent: Agent = None,
    experiment: Experiment = None,
    task: Task = None,
    arm: Arm = None,
    tags: Tags = None,
    since: Since = None,
    samples: Annotated[int | None, typer.Option(help="Samples a step.  [default: probe.samples]")] = None,
    max_calls: MaxCalls = None,
    again: Annotated[bool, typer.Option("--again", help="Also probe steps that have a probe.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the calls.")] = False,
    top: Annotated[int, typer.Option(min=0, help="Decision points and steps to show.")] = 10,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Resample recorded steps to find the decisions that flip. Run it again to resume."""
    from surefoot.learning import passes
    from surefoot.probing.prober import Prober
    from surefoot.store import RunFilter

    settings, store = open_store(data, probe=None if samples is None else {"samples": samples})
    store.runs.require(run or ())
    only = RunFilter(tuple(run or ()), agent, experiment, task, arm, None, tuple(tags or ()), moment(since))
    probing = passes.Probing(Prober.for_command(settings, store, max_calls), store, only)
    result = passes.analyze(probing, again=again, dry_run=dry_run, top=top)
    if as_json:
        print_json(result)
    elif not dry_run:
        _print(probing, result)
    probing.outages.raise_if_any()


def _print(probing: Probing, result: Json) -> None:
    from surefoot import terminal
    from surefoot.divergence.points import point_in_words

    if found := probing.found:
        shapes = ", ".join(f"{count:,} {shape}" for shape, count in found.most_common())
        spent = spent_in_words(probing.prober.budget.spent)
        terminal.say(f"Probed {counted(found.total(), 'step')}: {shapes}. Spent {spent}.")
    if probing.reworded:
        terminal.say(f"Of the stable ones, {probing.reworded:,} vary in wording alone.")
    if found["skipped"]:
        terminal.say(
            "A step is skipped where resampling could have side effects; `runs show` gives the reason."
        )
    if discarded := probing.discarded:
        kinds = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in discarded.most_common())
        terminal.say(f"Samples that were not votes: {kinds}.")
    if result["points"]:
        terminal.say("\nDecision points, worst first", "bold")
        for point in result["points"]:
            terminal.say(f"  {point_in_words(point)}")
    steps = probing.store.steps
    if result["steps"]:
        terminal.say("\nLeast stable steps", "bold")
        headers = ["run and step", "situation", "agreement", "decisions"]
        terminal.console().print(terminal.table(headers, map(_row, result["steps"]), numeric=["agreement"]))
    elif steps.probed(probing.only) and not steps.unstable(probing.only, limit=1):
        terminal.say("No probed step flips.")


def _row(step: Json) -> list[str]:
    result = {True: "passed", False: "failed", None: "ungraded"}[step["passed"]]
    decisions = [f"{each['count']}× {shorten(each['decision'], 100)}" for each in step["decisions"]]
    if len(decisions) > _DECISIONS_SHOWN + 1:
        decisions[_DECISIONS_SHOWN:] = [f"and {len(decisions) - _DECISIONS_SHOWN} more"]
    where = f"{shorten(step['run'], 40)}\nstep {step['step']}, {result}"
    return [where, shorten(step["situation"], 100), f"{step['agreement']:.0%}", "\n".join(decisions)]
