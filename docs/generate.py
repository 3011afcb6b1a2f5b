"""Writes settings.md and cli.md from the code. A test fails when they are out of date.

python docs/generate.py
"""

import json
from pathlib import Path

from pydantic_core import to_jsonable_python
from typer.main import get_command

from surefoot.cli import app
from surefoot.config import ModelEntry, Section, Settings

SETTINGS = """\
# Settings

Each setting comes from the first of these that gives it:

1. An argument, as in `Surefoot(probe={"rate": 0.1})`, or a command's flag.
2. A variable: `SUREFOOT_DATA`, or with two underscores inside a section, `SUREFOOT_PROBE__RATE`.
   Lists are JSON.
3. `surefoot.toml` in the working directory, or the file that `SUREFOOT_CONFIG` names.
   [configs/](../configs) has commented ones for development and production.

A misspelt key is an error that suggests the right one. `surefoot inject` overrides `inject.mode` and
`inject.share` in every process that shares the data folder, until `surefoot inject reset`.
"""
CLI = """\
# Commands

Results go to stdout, and logs and progress to stderr. Exit 0 is success, 1 a failed gate, and 2 bad
input or a model or store that cannot be used.
"""


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def table(model, prefix=""):
    yield "| setting | default | meaning |\n|---|---|---|"
    for name, field in model.model_fields.items():
        if not isinstance(field.default, Section):
            unset = field.is_required() or field.default is None
            default = "" if unset else f"`{json.dumps(to_jsonable_python(field.default))}`"
            yield f"| `{prefix}{name}` | {default} | {cell(field.description)} |"


def settings_page():
    lines = [SETTINGS, *table(Settings)]
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, Section):
            lines += [f"\n## `{name}`\n", *table(type(field.default), f"{name}.")]
    return "\n".join([*lines, "\n## Each entry of `models`\n", *table(ModelEntry), ""])


def commands(command, path, parent=None):
    context = command.context_class(command, parent, info_name=path[-1], terminal_width=100)
    if not hasattr(command, "commands"):
        yield f"## {' '.join(path)}\n\n```text\n{command.get_help(context)}\n```\n"
        return
    for name, each in command.commands.items():
        yield from commands(each, [*path, name], context)


def pages():
    return {
        "settings.md": settings_page(),
        "cli.md": "\n".join([CLI, *commands(get_command(app), ["surefoot"])]),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
