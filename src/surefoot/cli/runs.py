"""`surefoot runs`."""

from __future__ import annotations

from typing import Annotated

import typer

from surefoot.cli.common import (
    Agent,
    Arm,
    AsJson,
    Data,
    Experiment,
    Since,
    Tags,
    Task,
    Until,
    moment,
    open_store,
    print_json,
)
from surefoot.records import Trajectory
from surefoot.text import shorten

app = typer.Typer(help="Read recorded runs.", no_args_is_help=True, rich_markup_mode=None)

_BRIEF = 300


@app.command("list")
def list_runs(
    agent: Agent = None,
    experiment: Experiment = None,
    task: Task = None,
    arm: Arm = None,
    tags: Tags = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[
        int | None, typer.Option(min=1, max=10**9, help="Most runs.  [default: 50; all with --json]")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """List runs, newest first."""
    from surefoot import terminal
    from surefoot.formats.export import run_as_json
    from surefoot.reports.transcript import result_of
    from surefoot.store import RunFilter

    settings, store = open_store(data)
    only = RunFilter((), agent, experiment, task, arm, None, tuple(tags or ()), moment(since), moment(until))
    found = store.runs.newest(only, limit=limit or (None if as_json else 50))
    if as_json:
        print_json([run_as_json(Trajectory(run)) | {"steps": length} for run, length in found])
    elif not found:
        terminal.say(f"No runs found in {store.database.name if store.database.remote else settings.data}.")
    else:
        rows, unanswered = [], store.summaries.unanswered(only)
        for run, length in found:
            started, its_task = terminal.timestamp(run.started_at), shorten(run.task or "–", 40)
            rows.append((shorten(run.id, 40), started, its_task, run.arm, length, result_of(run, unanswered)))
        headers = ["run", "started (UTC)", "task", "arm", "steps", "result"]
        terminal.console().print(terminal.table(headers, rows, numeric=["steps"]))
        if (total := store.runs.count(only)) > len(found):
            terminal.note(f"The newest {len(found):,} of {total:,} runs. --limit shows more.")


@app.command()
def show(
    run_id: Annotated[str, typer.Argument(metavar="RUN")],
    full: Annotated[bool, typer.Option("--full", help="Do not shorten long messages.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Show one run: its conversation, what was injected or held back, and what checks and probes found."""
    from surefoot import terminal
    from surefoot.formats.export import run_as_json
    from surefoot.reports.transcript import new_turns, result_of, step_in_words, step_lines
    from surefoot.steadying.checks import Checker
    from surefoot.store import RunFilter

    settings, store = open_store(data)
    trajectory = store.trajectory(run_id)
    trajectory.steps = list(map(Checker(settings.steady).checked, trajectory.steps))
    if as_json:
        print_json(run_as_json(trajectory))
        return
    run = trajectory.run
    unanswered = store.summaries.unanswered(RunFilter(ids=(run.id,)))
    terminal.say(f"Run {run.id}: {result_of(run, unanswered)}", "bold")
    labels = {"task": run.task, "arm": run.arm, "agent": run.agent, "experiment": run.experiment}
    labels |= {"tags": ", ".join(run.tags), "started": f"{terminal.timestamp(run.started_at)} UTC"}
    labels |= {"error": run.error, "note": run.outcome.note if run.outcome else None}
    labels["pruned"] = f"{terminal.timestamp(run.pruned_at)} UTC" if run.pruned_at else None
    for name, value in labels.items():
        if value:
            terminal.say(f"  {name}: {shorten(value, _BRIEF)}")
    for number, turns in enumerate(new_turns(trajectory.steps), 1):
        terminal.say(f"\nStep {number}: {step_in_words(turns.step)}", "bold")
        for label, text in step_lines(turns):
            indented = text.strip().replace("\n", "\n    ") if full else shorten(text, _BRIEF)
            terminal.say(f"  {label}: {indented}", "cyan" if label.startswith("injected") else "")
