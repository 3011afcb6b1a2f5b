"""`surefoot mcp`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from surefoot.cli.common import Data
from surefoot.errors import InputError

_CLOSE_SECONDS = 5.0


def mcp(
    agent: Annotated[str | None, typer.Option(help="The agent whose guidelines are served.")] = None,
    experiment: Annotated[str | None, typer.Option(help="A label for the runs.")] = None,
    data: Data = None,
) -> None:
    """Serve guidelines, outcomes, findings and the report to an MCP client, over stdio."""
    from surefoot.config import load_settings
    from surefoot.pipeline.core import Pipeline

    try:
        from surefoot.mcp_server import build_server
    except ImportError:
        raise InputError("This needs the MCP SDK. Install Surefoot with its `mcp` extra.") from None

    # Settings may import the user's code, and stdout is the protocol's.
    with redirect_stdout(sys.stderr):
        pipeline = Pipeline(load_settings(data=data, agent=agent))
    try:
        pipeline.store.database.open()
        build_server(pipeline, experiment).run()
    finally:
        pipeline.close(_CLOSE_SECONDS)
