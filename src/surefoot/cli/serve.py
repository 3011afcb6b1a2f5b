"""`surefoot serve`."""

import gc
import sys
from contextlib import closing
from typing import TYPE_CHECKING, Annotated

import typer

from surefoot.cli.common import Data

if TYPE_CHECKING:
    from surefoot.config import Settings
    from surefoot.dashboard.worker import Worker

# How long probes that are under way may delay the exit.
_CLOSE_SECONDS = 5.0
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def serve(
    port: Annotated[int | None, typer.Option(help="Port to listen on; 8484 by default.")] = None,
    upstream: Annotated[
        str | None, typer.Option(help="Relay to this base URL, instead of using `models`.", metavar="URL")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="Address to listen on. Any but loopback needs a token.")
    ] = None,
    token: Annotated[
        str | None, typer.Option(help="Secret that clients must present. SUREFOOT_TOKEN hides it from `ps`.")
    ] = None,
    steady: Annotated[
        bool, typer.Option("--steady", help="Repair replies that fail a check, as `steady.checks` does.")
    ] = False,
    data: Data = None,
) -> None:
    """Run the proxy and the API. Point an agent's base URL at it."""
    from surefoot.config import load_settings
    from surefoot.dashboard.worker import Worker

    address = {name: value for name, value in (("host", host), ("port", port)) if value is not None}
    given = {"server": address or None, "steady": {"checks": True} if steady else None}
    settings = load_settings(data=data, upstream=upstream, token=token, **given)
    with closing(Worker(settings)) as worker:
        worker.prepare()  # its imports take about as long as the server's, so both are ready together
        _serve(settings, worker)


def _serve(settings: "Settings", worker: "Worker") -> None:
    from surefoot.pipeline.core import Pipeline
    from surefoot.server import Server, until_signalled
    from surefoot.server.listening import raise_file_limit
    from surefoot.telemetry.tracing import export_over_otlp

    raise_file_limit()
    pipeline = Pipeline(settings)
    if pipeline.tracing:
        export_over_otlp()
    server = Server(pipeline, worker=worker)
    pipeline.warm(fully=True)

    def announce() -> None:
        # Calls wait while the collector walks imported modules, or bodies that are about to be freed.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        print(f"Surefoot is serving at {server.url}\n{server.destination}", file=sys.stderr, flush=True)

    try:
        until_signalled(server, announce)
    finally:
        pipeline.close(_CLOSE_SECONDS)
