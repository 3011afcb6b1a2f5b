"""`surefoot inject`."""

from enum import StrEnum
from typing import Annotated, cast

import typer

from surefoot.cli.common import AsJson, Data, open_store, print_json
from surefoot.errors import InputError
from surefoot.records import Mode


class Position(StrEnum):
    on = "on"
    off = "off"
    ab = "ab"
    reset = "reset"


def inject(
    position: Annotated[Position | None, typer.Argument(help="Leave out to see the current mode.")] = None,
    share: Annotated[
        float | None, typer.Option(help="With ab: the chance that a run is guided. It is kept.")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Switch injection for new runs in every running process, overriding the setting until `reset`."""
    if share is not None and position is not Position.ab:
        raise InputError("--share goes with `ab`, as in `surefoot inject ab --share 0.2`.")
    if share is not None and not 0 <= share <= 1:
        raise InputError(f"--share must be between 0 and 1, not {share:g}.")
    settings, store = open_store(data)
    if position is not None:
        store.switch.set(None if position is Position.reset else cast(Mode, position.value), share)
    switch = store.switch.read()
    mode = switch.mode or settings.inject.mode
    share = settings.inject.share if switch.share is None else switch.share
    if as_json:
        print_json({"mode": mode, "share": share, "switched": switch.mode is not None})
        return
    runs = {"on": "All new runs are", "off": "No new run is", "ab": f"{share * 100:g}% of new runs are"}[mode]
    source = "set by `surefoot inject`" if switch.mode else "from the settings; each process follows its own"
    print(f"Injection is {mode} ({source}). {runs} guided.")
