"""`surefoot report`."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    Against,
    Agent,
    AsJson,
    Baseline,
    Candidate,
    Data,
    Experiment,
    FailIfWorse,
    FailUnder,
    Markdown,
    SaveCounts,
    Since,
    Tags,
    Task,
    Until,
    check_new_steps,
    moment,
    open_store,
    print_json,
)

if TYPE_CHECKING:
    from surefoot.reports import Report


def report(
    k: Annotated[int, typer.Option("--k", help="How many runs of a task must all pass.")] = 5,
    baseline: Baseline = None,
    candidate: Candidate = None,
    by: Annotated[
        str | None,
        typer.Option(help="Also split by agent, experiment, model, tag, day or week.", metavar="FIELD"),
    ] = None,
    fail_under: FailUnder = None,
    fail_if_worse: FailIfWorse = False,
    against: Against = None,
    save_counts: SaveCounts = None,
    markdown: Markdown = None,
    agent: Agent = None,
    experiment: Experiment = None,
    model: Annotated[str | None, typer.Option(help="Only this model.")] = None,
    task: Task = None,
    tags: Tags = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(help="Also write the report as one self-contained page.", metavar="FILE")
    ] = None,
    data: Data = None,
) -> None:
    """Show how consistent the agent is, which tasks to look at, and which arm is better."""
    from surefoot.reports import build_report
    from surefoot.reports.gates import Gates
    from surefoot.store import RunFilter

    gates = Gates(fail_under, fail_if_worse, against, save_counts, markdown)
    only = RunFilter(
        agent=agent,
        experiment=experiment,
        model=model,
        task=task,
        tags=tuple(tags or ()),
        since=moment(since),
        until=moment(until),
    )
    settings, store = open_store(data)
    with closing(store):
        check_new_steps(settings, store)
        built = build_report(
            store, k=k, only=only, baseline=baseline, candidate=candidate, by=by, settings=settings
        )
        gates.apply(built, store, only)
        if html is not None:
            from surefoot.dashboard.standalone import write_html

            write_html(html, settings, store, built, only)
    show_report(built, as_json=as_json)


def show_report(built: Report, *, as_json: bool) -> None:
    """Exits 1 if a gate failed."""
    from surefoot.reports.terminal import print_report
    from surefoot.terminal import note

    failed = [gate for gate in built.gates if not gate.passed]
    if as_json:
        print_json(built.model_dump(mode="json"))
        for gate in failed:
            note(f"Gate failed: {gate.text}")
    else:
        print_report(built)
    if failed:
        raise typer.Exit(1)
