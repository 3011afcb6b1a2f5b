"""`surefoot prune`."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from surefoot.cli.common import AsJson, Data, moment, open_store, print_json
from surefoot.errors import InputError, StoreError
from surefoot.text import counted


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
    store.runs.require(run or ())
    ids = list(dict.fromkeys([*(run or ()), *(() if before is None else store.pruning.idle_since(before))]))
    pruned = (store.pruning.preview if dry_run else store.pruning.prune)(ids)
    try:
        erased = not dry_run and store.pruning.erase(compact=True)
    except StoreError as error:
        erased = False
        terminal.note(error)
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
