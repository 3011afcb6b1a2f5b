"""The `surefoot` command. Commands import what they need when they run, so `--help` is quick."""

import os
import sys
from typing import Annotated

import typer

from surefoot.cli import guidelines, routes, runs, tasks
from surefoot.cli.analyze import analyze
from surefoot.cli.audit import audit
from surefoot.cli.demo import demo
from surefoot.cli.doctor import doctor
from surefoot.cli.evaluate import checkup, eval_
from surefoot.cli.inject import inject
from surefoot.cli.learn import learn
from surefoot.cli.mcp import mcp
from surefoot.cli.prune import prune
from surefoot.cli.report import report
from surefoot.cli.serve import serve
from surefoot.cli.transfer import export, import_, outcomes
from surefoot.errors import SurefootError
from surefoot.text import printable


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("surefoot"))
        raise typer.Exit


app = typer.Typer(
    help="Find where an agent's decisions flip, steady them, and measure whether it worked.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(serve)
app.command()(mcp)
app.command()(demo)
app.command("eval")(eval_)
app.command()(audit)
app.command()(checkup)
app.add_typer(tasks.app, name="tasks")
app.command()(report)
app.command()(analyze)
app.command()(learn)
app.command()(inject)
app.add_typer(guidelines.app, name="guidelines")
app.add_typer(runs.app, name="runs")
app.add_typer(routes.app, name="routes")
app.command("import")(import_)
app.command()(export)
app.command()(outcomes)
app.command()(prune)
app.command()(doctor)


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", is_eager=True, callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exit 0 is success, 1 a failed gate, 2 bad input or anything else that the user can mend."""
    # This process is ours, so libraries may be told to keep quiet and to stay off the network.
    os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    os.environ.setdefault("LITELLM_OFFLINE_MODE", "true")
    os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    try:
        app(prog_name="surefoot")
    except SurefootError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
