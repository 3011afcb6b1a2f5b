"""`surefoot doctor`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import AsJson, Data, print_json

if TYPE_CHECKING:
    from surefoot.cli.diagnostics import Finding

_STYLES = {"ok": "", "skipped": "dim", "warning": "yellow", "failed": "red"}


def doctor(
    call: Annotated[
        str | None, typer.Option(help="Also make one small, paid call to this model.", metavar="MODEL")
    ] = None,
    live: Annotated[
        str | None,
        typer.Option(
            help="Also pay for ten replies, to try recording, streaming, pinning, a probe and a repair.",
            metavar="MODEL",
        ),
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Check the settings, store, embedder, index and upstream. Exits 1 if one of them fails."""
    from surefoot import terminal

    checks = []
    for name, finding in _findings(data, call, live):
        checks.append({"name": name, **asdict(finding)})
        if not as_json:
            terminal.say(f"{finding.status:<8} {name:<9} {finding.detail}", _STYLES[finding.status])
            if finding.remedy:
                terminal.say(f"{'':<18} {finding.remedy}")
    ok = all(check["status"] != "failed" for check in checks)
    if as_json:
        print_json({"ok": ok, "checks": checks})
    if not ok:
        raise typer.Exit(1)


def _findings(data: Path | None, call: str | None, live: str | None) -> Iterator[tuple[str, "Finding"]]:
    from surefoot.cli.diagnostics import examine
    from surefoot.config import load_settings

    for name, finding in examine(data, call):
        yield name, finding
    if live is not None and name != "settings":  # the last check, if they cannot be read
        from surefoot.cli.live_checks import try_live

        yield from try_live(load_settings(data=data), live)
