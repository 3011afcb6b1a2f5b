"""`surefoot tasks`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from surefoot.cli.common import interruptible, print_json
from surefoot.errors import InputError
from surefoot.text import shorten

app = typer.Typer(help="Make task files.", no_args_is_help=True, rich_markup_mode=None)


@app.command("from-git")
def from_git(
    repo: Annotated[
        Path, typer.Argument(help="A local repository. It is only read.", metavar="REPO")
    ] = Path(),
    command: Annotated[
        list[str] | None,
        typer.Argument(help="Runs the tests.  [default: pytest -q {tests}]", metavar="[-- COMMAND...]"),
    ] = None,
    revisions: Annotated[str, typer.Option("--range", help="Commits to try, such as v1.0..main.")] = "HEAD",
    merges: Annotated[bool, typer.Option("--merges", help="Only merges.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="Stop after this many tasks.")] = 20,
    test_files: Annotated[
        list[str] | None, typer.Option(help="What your test files are called. Repeatable.", metavar="GLOB")
    ] = None,
    env: Annotated[
        list[str] | None, typer.Option(help="A variable for the tests. Repeatable.", metavar="NAME=VALUE")
    ] = None,
    timeout: Annotated[float, typer.Option(help="Seconds that the tests may take.")] = 600,
) -> None:
    """Print a task, as a line of JSON, for each commit whose tests fail before it and pass after it."""
    from surefoot.evaluation.from_git import TEST_FILES, TESTS, History, top_of

    if not os.path.isdir(repo):  # noqa: PTH112 - Path's raises on a name that is too long
        raise InputError(
            f"There is no folder {shorten(str(repo), 200)!r}. Name the repository before the test command: "
            "`surefoot tasks from-git . -- COMMAND...`"
        )
    if odd := next((pair for pair in env or () if "=" not in pair), None):
        raise InputError(f"--env takes NAME=VALUE, not {shorten(odd, 40)!r}.")
    if any(TESTS in word and word != TESTS for word in command or ()):
        raise InputError(f"{TESTS} must be a word of its own. With a shell: sh -c 'pytest \"$@\"' sh {TESTS}")
    variables = dict(pair.split("=", 1) for pair in env or ())
    command = command or ["pytest", "-q", TESTS]
    history = History(top_of(repo), command, variables, test_files or TEST_FILES, timeout)
    with interruptible("The tasks printed so far are complete."):
        for task in history.tasks(revisions, merges=merges, limit=limit):
            print_json(task)
