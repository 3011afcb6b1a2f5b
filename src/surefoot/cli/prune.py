"""`surefoot prune`."""

from __future__ import annotations

import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import AsJson, Data, moment, open_store, print_json
from surefoot.errors import InputError, StoreError
from surefoot.text import counted

if TYPE_CHECKING:
    from surefoot.store import Store
    from surefoot.store.pruning import Pruned


def prune(
    older_than: Annotated[
        str | None,
        typer.Option(help="Runs idle since this date, or for an age such as 30d.  [default: retention_days]"),
    ] = None,
    run: Annotated[list[str] | None, typer.Option(help="This run, whatever its age. Repeatable.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count what would be deleted.")] = False,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Delete runs' steps and texts for good. Their outcomes stay, so reports keep their Pass^k."""
    from surefoot import terminal

    before = moment(older_than)
    if before is not None and before > time.time():
        raise InputError(f"--older-than {older_than} lies in the future. To prune every run, pass 0m.")
    settings, store = open_store(data)
    if before is None and not run:
        if settings.retention_days is None:
            raise InputError("Say what to prune, with --older-than 30d or --run ID, or set retention_days.")
        before = time.time() - settings.retention_days * 86_400
    with closing(store):
        if dry_run:
            pruned, erased = store.pruning.preview(_chosen(store, run or [], before)), False
        else:
            pruned, erased = _prune(store, run or [], before)
    if as_json:
        print_json(asdict(pruned) | {"dry_run": dry_run, "erased": erased})
    else:
        terminal.say(
            f"{'Would prune' if dry_run else 'Pruned'} {counted(pruned.runs, 'run')}: "
            f"{counted(pruned.steps, 'step')}, {counted(pruned.contents, 'stored text')} that nothing else "
            f"uses, and the words of {counted(pruned.situations, 'guideline situation')}."
        )
    if pruned.guidelines:
        terminal.note(
            f"Learned from those runs, and so may quote them: {', '.join(pruned.guidelines)}. "
            "To remove that too, edit or retire the guidelines, and prune the runs again with --run."
        )
    if not dry_run and not erased:
        raise StoreError(
            "The runs are pruned, but copies may remain in the store's files. Once no other program is "
            "reading the store, and the disk has room for a copy of it, run this command again."
        )


def _chosen(store: Store, named: list[str], before: float | None) -> list[str]:
    store.runs.require(named)
    return list(dict.fromkeys([*named, *(() if before is None else store.pruning.idle_since(before))]))


def _prune(store: Store, named: list[str], before: float | None) -> tuple[Pruned, bool]:
    """Returns also whether all copies of the deleted rows are gone."""
    from surefoot import terminal
    from surefoot.store import Store
    from surefoot.store.full_disk import by_way_of_a_copy, lacks_room

    path, pruned = Path(store.database.name), None
    try:
        pruned = store.pruning.prune(_chosen(store, named, before))
        store.spans.expire()  # those of a trace that became no run, if no later trace has come
        return pruned, store.pruning.erase(compact=True)
    except StoreError as error:
        failure = error
    try:
        if store.database.remote or not lacks_room(path):
            raise failure
        store.close()
        with by_way_of_a_copy(path, terminal.note) as folder, closing(Store(folder)) as copy:
            pruned_there = copy.pruning.prune(_chosen(copy, named, before))
            copy.spans.expire()
            copy.pruning.erase(compact=True)
        return pruned or pruned_there, True
    except StoreError as error:
        if pruned is None:
            raise
        terminal.note(error)
        return pruned, False
