"""`surefoot guidelines`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import (
    Agent,
    AsJson,
    Data,
    Encoding,
    MaxCalls,
    open_store,
    print_json,
    spent_in_words,
)
from surefoot.errors import InputError
from surefoot.kinds import KINDS
from surefoot.records import Guideline, GuidelineStatus, Json, Placement, Spending
from surefoot.text import counted, shorten

if TYPE_CHECKING:
    from surefoot.config import Settings
    from surefoot.store import Store

app = typer.Typer(help="Read and manage guidelines.", no_args_is_help=True, rich_markup_mode=None)

Id = Annotated[str, typer.Argument(metavar="ID")]
OnlyStatus = Annotated[GuidelineStatus | None, typer.Option(help="Only guidelines with this status.")]
_PLACEMENT_HELP = "`system`: matched against a task's opening. `step`: against every step, and put beside it."
Seen = Annotated[
    int | None, typer.Option("--version", min=1, help="The version that you read. Any other is left alone.")
]
_LISTED = 5


@app.command("list")
def list_guidelines(
    agent: Agent = None, status: OnlyStatus = None, as_json: AsJson = False, data: Data = None
) -> None:
    """List guidelines, oldest first."""
    from surefoot import terminal
    from surefoot.guidelines.files import guideline_as_json

    found = open_store(data)[1].guidelines.all(agent=agent, status=status)
    if as_json:
        print_json(list(map(guideline_as_json, found)))
    elif not found:
        terminal.say("No guidelines found. `surefoot learn` and `surefoot guidelines add` make them.")
    else:
        rows = [(g.id, g.standing, g.agent, shorten(g.when, 80), shorten(g.text, 200)) for g in found]
        terminal.console().print(terminal.table(["id", "status", "agent", "when", "text"], rows))


@app.command()
def show(guideline_id: Id, as_json: AsJson = False, data: Data = None) -> None:
    """Show a guideline with its situations, sources, trial, measured effect and versions."""
    from surefoot import terminal
    from surefoot.guidelines.files import guideline_as_json
    from surefoot.learning.retirement import in_words, measured_effects

    settings, store = open_store(data)
    guideline = store.guidelines.get(guideline_id)
    effect = measured_effects(store, guideline.agent).get(guideline.id)
    versions = store.guidelines.versions(guideline.id)
    if as_json:
        measured = effect and asdict(effect) | {"verdict": effect.verdict}
        print_json(
            guideline_as_json(guideline) | {"effect": measured, "versions": list(map(asdict, versions))}
        )
        return
    terminal.say(f"Guideline {guideline.id}, version {guideline.version}: {guideline.standing}", "bold")
    earlier = [f"version {each.version}: {shorten(each.text, 200)}" for each in reversed(versions[:-1])]
    for label, lines in (*_details(guideline), ("effect", [in_words(effect)]), ("earlier", earlier)):
        if len(lines) > _LISTED + 1:
            lines[_LISTED:] = [f"and {len(lines) - _LISTED} more"]
        for at, line in enumerate(lines):
            terminal.say(f"  {'' if at else label:<10} {line}")
    _warn_if_too_long(settings, guideline)


@app.command()
def add(
    text: Annotated[str, typer.Argument(help="The instruction.")],
    when: Annotated[str, typer.Option(help="A request that it applies to, as a user might put it.")],
    placement: Annotated[Placement, typer.Option(help=_PLACEMENT_HELP)] = "system",
    agent: Annotated[str | None, typer.Option(help="The agent that gets it.")] = None,
    candidate: Annotated[bool, typer.Option("--candidate", help="Hold it for `try` and `approve`.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Add a guideline, active at once, and print its id."""
    from surefoot.guidelines.files import guideline_as_json
    from surefoot.guidelines.lifecycle import by_hand, merged

    settings, store = open_store(data)
    guideline = by_hand(text, when, agent=agent or settings.agent, placement=placement)
    if candidate:
        guideline.status, guideline.reason = "candidate", "Added by hand, and awaiting approval."
    guideline = merged(guideline, store.guidelines.all(agent=guideline.agent, status=guideline.status))
    _save(settings, store, guideline)
    if as_json:
        print_json(guideline_as_json(guideline))
    else:
        print(guideline.id)


@app.command("try")
def try_(guideline_id: Id, max_calls: MaxCalls = None, as_json: AsJson = False, data: Data = None) -> None:
    """Replay up to 12 recent steps that a guideline matches, with it and without. Exits 1 if it harms."""
    from surefoot import terminal
    from surefoot.learning import summary
    from surefoot.learning.recorded import Recorded
    from surefoot.learning.retrial import try_guideline
    from surefoot.probing.prober import Prober

    settings, store = open_store(data)
    prober = Prober.for_command(settings, store, max_calls)
    done = try_guideline(Recorded(settings, store), prober, store.guidelines.get(guideline_id))
    if as_json:
        print_json(done.as_json() | {"spent": asdict(prober.budget.spent)})
    else:
        for line in (*summary.retrial_in_words(done), f"Spent {spent_in_words(prober.budget.spent)}."):
            terminal.say(line)
    if done.verdict == "harms":
        raise typer.Exit(1)


@app.command()
def edit(
    guideline_id: Id,
    text: Annotated[str | None, typer.Option(help="The new instruction.")] = None,
    when: Annotated[str | None, typer.Option(help="The new situation.")] = None,
    placement: Annotated[Placement | None, typer.Option(help=_PLACEMENT_HELP)] = None,
    version: Seen = None,
    data: Data = None,
) -> None:
    """Change a guideline, and say where it now applies. Runs under way keep the text that they were given."""
    from surefoot import terminal
    from surefoot.guidelines import lifecycle
    from surefoot.learning.preview import preview
    from surefoot.learning.recorded import Recorded

    if text is None and when is None and placement is None:
        raise InputError("Nothing to change. Pass --text, --when or --placement.")
    settings, store = open_store(data)
    apply = partial(lifecycle.edit, text=text, when=when, placement=placement)
    found = preview(Recorded(settings, store), _change(settings, store, guideline_id, apply, version))
    offer = f" `surefoot guidelines try {guideline_id}` replays them." if found.matched else ""
    for line in filter(None, (found.summary + offer, *(f"Warning: {each}" for each in found.warnings))):
        terminal.note(line)


@app.command()
def approve(guideline_id: Id, version: Seen = None, data: Data = None) -> None:
    """Vouch for a guideline: it becomes active and verified, whatever its trial said."""
    from surefoot.guidelines import lifecycle

    _change(*open_store(data), guideline_id, lifecycle.approve, version)


@app.command()
def retire(
    guideline_id: Id,
    reason: Annotated[str | None, typer.Option(help="Why.")] = None,
    version: Seen = None,
    data: Data = None,
) -> None:
    """Stop injecting a guideline into new runs. `approve` brings it back."""
    from surefoot.guidelines import lifecycle

    _change(*open_store(data), guideline_id, lambda found: lifecycle.retire(found, reason), version)


@app.command()
def export(agent: Agent = None, status: OnlyStatus = None, data: Data = None) -> None:
    """Write guidelines to stdout as YAML."""
    from surefoot.guidelines.files import as_yaml

    found = open_store(data)[1].guidelines.all(agent=agent, status=status)
    sys.stdout.buffer.write(as_yaml(found).encode())
    sys.stdout.buffer.flush()


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(help="YAML or JSON.")], encoding: Encoding = None, data: Data = None
) -> None:
    """Add the guidelines in a file, all or none. One whose id is known replaces the stored one."""
    from surefoot import terminal
    from surefoot.files import open_source
    from surefoot.files.yaml_files import read_yaml
    from surefoot.guidelines.files import from_document

    settings, store = open_store(data)
    with open_source(file, encoding) as source:
        found = from_document(read_yaml(source), str(file), agent=settings.agent)
    for note in source.notes:
        terminal.note(note)
    known = {guideline.id for guideline in store.guidelines.all()}
    _save(settings, store, *found)
    replaced = sum(guideline.id in known for guideline in found)
    print(f"Imported {counted(len(found), 'guideline')}: {len(found) - replaced} new, {replaced} replaced.")


def _change(
    settings: Settings,
    store: Store,
    guideline_id: str,
    apply: Callable[[Guideline], None],
    version: int | None,
) -> Guideline:
    from surefoot.embeddings.embedder import shared_embedder
    from surefoot.guidelines import lifecycle

    embedder = shared_embedder(settings.embedder)
    guideline, changed = lifecycle.change(store, embedder, guideline_id, apply, version=version)
    print(f"Guideline {guideline.id} is {guideline.standing}.{'' if changed else ' Nothing changed.'}")
    return guideline


def _save(settings: Settings, store: Store, *guidelines: Guideline) -> None:
    from surefoot.embeddings.embedder import shared_embedder
    from surefoot.guidelines import lifecycle

    lifecycle.save(store, shared_embedder(settings.embedder), *guidelines)
    for guideline in guidelines:
        _warn_if_too_long(settings, guideline)


def _warn_if_too_long(settings: Settings, guideline: Guideline) -> None:
    from surefoot import terminal
    from surefoot.guidelines.prompt import why_too_long

    if why := why_too_long(guideline, settings.inject.max_tokens):
        terminal.note(f"Warning about {guideline.id}: {why}")


def _details(guideline: Guideline) -> Iterator[tuple[str, list[str]]]:
    from surefoot.guidelines import conditions
    from surefoot.reports.wording import trial_caveat

    yield "text", [" ".join(guideline.text.split())]
    yield "kind", [f"{guideline.kind.label}, {guideline.placement} placement, agent {guideline.agent}"]
    yield "reason", [guideline.explanation] if guideline.explanation else []
    yield "only if", conditions.in_words(guideline.conditions or {})
    yield "when", [shorten(each.text, 200) for each in guideline.examples]
    yield "not when", [shorten(each.text, 200) for each in guideline.counter_examples]
    if trial := guideline.trial:
        other = [f"{caveat}, so it says nothing of this one"] if (caveat := trial_caveat(guideline)) else []
        yield "trial", [*other, *map(_attempt, trial["attempts"])]
        if again := trial.get("confirmation"):
            yield "", ["on fresh samples, {} without it and {} with it".format(*_counts(again))]
        changed = sum(replay["changed"] for replay in trial["neighbours"])
        if replayed := len(trial["neighbours"]):
            yield "", [f"changed {changed} of {counted(replayed, 'nearby step')} replayed"]
        spent = Spending(trial["calls"], trial["tokens"], trial["cost"])
        yield "", [f"on {trial['model']}, in {spent_in_words(spent)}"]
    yield "sources", [f"run {source['run']}, task {source['task']}" for source in guideline.sources]


def _counts(tallies: Json) -> list[str]:
    return [f"{tallies[arm]['hits']} of {tallies[arm]['samples']}" for arm in ("baseline", "guided")]


def _attempt(attempt: Json) -> str:
    without, guided = _counts(attempt)
    kind = KINDS[attempt["form"]]
    what = f"{kind.label}, {attempt['placement']} placement: {kind.aim}"
    if not attempt["baseline"]["samples"]:
        return f"{what} in only {guided} samples with it"
    return f"{what} in {without} samples without it, {guided} with it"
