"""`surefoot analyze`."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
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
from surefoot.errors import BudgetError
from surefoot.records import Json, Probe, Spending, Step
from surefoot.text import counted, shorten

if TYPE_CHECKING:
    from surefoot.store import RunFilter, Store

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
    top: Annotated[int, typer.Option(min=0, help="Least stable steps to show.")] = 10,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Resample recorded steps to find the decisions that flip. Run it again to resume."""
    from surefoot import terminal
    from surefoot.probing.outages import Outages
    from surefoot.probing.prober import Prober
    from surefoot.store import RunFilter

    settings, store = open_store(data, probe=None if samples is None else {"samples": samples})
    store.runs.require(run or ())
    only = RunFilter(tuple(run or ()), agent, experiment, task, arm, None, tuple(tags or ()), moment(since))
    prober = Prober.for_command(settings, store, max_calls)
    waiting = store.steps.unprobed(only, again=again)
    estimate = _times(store.steps.weight(waiting), settings.probe.samples)
    terminal.note(_plan(len(waiting), estimate, prober.budget.calls_left("probe")))

    outages = Outages()
    found: Counter[str] = Counter()
    discarded: Counter[str] = Counter()
    redacted: list[str] = []

    def count(step: Step, probe: Probe) -> None:
        found["skipped" if probe.skipped else probe.shape] += 1
        discarded.update(probe.discarded)
        if step.redacted and not probe.skipped:
            redacted.append(step.id)

    if waiting and not dry_run:
        try:
            prober.probe_all(store, waiting, outages, count)
        except BudgetError as error:
            terminal.note(f"Stopped with {counted(len(waiting) - found.total(), 'step')} left. {error}")
    if redacted:
        terminal.note(
            f"Replayed {counted(len(redacted), 'step')} as redacted, which is not what the model first saw."
        )
    unstable = _least_stable(store, only, top)
    if as_json:
        print_json(
            {
                "estimate": asdict(estimate),
                "spent": asdict(prober.budget.spent),
                "found": found,
                "redacted": len(redacted),
                "discarded": discarded,
                "left": len(waiting) - found.total(),
                "steps": unstable,
            }
        )
    elif not dry_run:
        steady = bool(store.steps.probed(only)) and not store.steps.unstable(only, limit=1)
        _print(found, discarded, prober.budget.spent, unstable, steady=steady)
    outages.raise_if_any()


def _times(once: Spending, samples: int) -> Spending:
    return Spending(once.calls * samples, once.tokens * samples, once.cost and once.cost * samples)


def _plan(steps: int, estimate: Spending, calls_left: int) -> str:
    if not steps:
        return "No recorded step is waiting for a probe."
    sizes = [counted(estimate.calls, "call")]
    sizes += [f"about {estimate.tokens:,} tokens"] if estimate.tokens else []
    sizes += [f"about ${estimate.cost:,.2f}"] if estimate.cost else []
    short = f" The budget allows {calls_left:,}." if calls_left < estimate.calls else ""
    return f"{counted(steps, 'step')} to probe: {', '.join(sizes)}.{short}"


def _least_stable(store: Store, only: RunFilter, top: int) -> list[Json]:
    from surefoot.probing.prober import competing
    from surefoot.probing.unstable import described, unstable_groups

    return [
        {
            "run": each.run.id,
            "task": each.run.task,
            "step": each.number,
            "passed": each.run.passed,
            "situation": each.situation,
            "agreement": each.probe.agreement,
            "shape": each.probe.shape,
            "decisions": [{"decision": text, "count": count} for text, count in competing(each.probe)],
        }
        for each in described(store, unstable_groups(store, only)[:top])
    ]


def _print(
    found: Counter[str], discarded: Counter[str], spent: Spending, unstable: list[Json], *, steady: bool
) -> None:
    from surefoot import terminal

    if found:
        shapes = ", ".join(f"{count:,} {shape}" for shape, count in found.most_common())
        terminal.say(f"Probed {counted(found.total(), 'step')}: {shapes}. Spent {spent_in_words(spent)}.")
    if found["skipped"]:
        terminal.say(
            "A step is skipped where resampling could have side effects; `runs show` gives the reason."
        )
    if discarded:
        kinds = ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in discarded.most_common())
        terminal.say(f"Samples that were not votes: {kinds}.")
    if unstable:
        terminal.say("\nLeast stable steps", "bold")
        headers = ["run and step", "situation", "agreement", "decisions"]
        terminal.console().print(terminal.table(headers, map(_row, unstable), numeric=["agreement"]))
    elif steady:
        terminal.say("No probed step flips.")


def _row(step: Json) -> list[str]:
    result = {True: "passed", False: "failed", None: "ungraded"}[step["passed"]]
    decisions = [f"{each['count']}× {shorten(each['decision'], 100)}" for each in step["decisions"]]
    if len(decisions) > _DECISIONS_SHOWN + 1:
        decisions[_DECISIONS_SHOWN:] = [f"and {len(decisions) - _DECISIONS_SHOWN} more"]
    where = f"{shorten(step['run'], 40)}\nstep {step['step']}, {result}"
    return [where, shorten(step["situation"], 100), f"{step['agreement']:.0%}", "\n".join(decisions)]
