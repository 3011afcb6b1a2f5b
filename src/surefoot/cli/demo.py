"""`surefoot demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer


def demo(
    context: typer.Context,
    model: Annotated[
        str | None, typer.Option(help="Any LiteLLM model.  [default: SmolLM2 1.7B, on this machine's CPU]")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Seed of the local model's sampling.")] = 0,
    data: Annotated[
        Path | None,
        typer.Option(help="An empty data folder.  [default: a new one in .surefoot-demo]", metavar="DIR"),
    ] = None,
) -> None:
    """Run the whole loop on a bundled agent: learn with no outcomes, then run both arms on unseen tasks."""
    from surefoot.demo.tour import tour

    tour(model, seed, data, partial(context.find_root().command.main, standalone_mode=False))
