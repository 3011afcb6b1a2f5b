"""`surefoot doctor`."""

from dataclasses import asdict
from typing import Annotated

import typer

from surefoot.cli.common import AsJson, Data, print_json

_STYLES = {"ok": "", "skipped": "dim", "warning": "yellow", "failed": "red"}


def doctor(
    call: Annotated[
        str | None, typer.Option(help="Also make one small, paid call to this model.", metavar="MODEL")
    ] = None,
    as_json: AsJson = False,
    data: Data = None,
) -> None:
    """Check the settings, store, embedder, index and upstream. Exits 1 if one of them fails."""
    from surefoot import terminal
    from surefoot.cli.diagnostics import examine

    checks = []
    for name, finding in examine(data, call):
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
