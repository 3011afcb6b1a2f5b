"""Writes settings.md, cli.md and json.md from the code. A test fails when they are out of date.

python docs/generate.py
"""

import inspect
import json
import re
from pathlib import Path
from typing import Literal, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from typer.main import get_command

from surefoot.cli import app
from surefoot.config import ModelEntry, Section, Settings
from surefoot.reports import Report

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
JSON = """\
# The report as JSON

What `surefoot report --json` prints, `/api/report` serves and `sf.report()` returns. [Reports](reports.md)
explains the figures. Rates run from 0 to 1, money is in US dollars, and a figure that cannot be computed is
`null`. Read codes and numbers, since the sentences may be reworded.
"""
JSON_TYPES = {int: "integer", float: "number", str: "text", bool: "boolean", type(None): "null"}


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


def type_name(kind, models):
    """Adds the models that it names to `models`."""
    origin, inner = get_origin(kind), get_args(kind)
    if origin is None and issubclass(kind, BaseModel):
        models += [] if kind in models else [kind]
        return f"[{kind.__name__}](#{kind.__name__.lower()})"
    if origin is Literal:
        return ", ".join(f"`{each}`" for each in inner)
    if origin in (list, dict):
        return f"{'list' if origin is list else 'map'} of {type_name(inner[-1], models)}"
    return " or ".join(type_name(each, models) for each in inner) if inner else JSON_TYPES[kind]


def json_page():
    lines, models = [JSON], [Report]
    for model in models:
        source = "".join(inspect.getsource(each) for each in model.__mro__[: model.__mro__.index(BaseModel)])
        comments = dict(re.findall(r"^    (\w+): .*  # (.*)", source, re.MULTILINE))
        about = f"{cell(model.__doc__)}\n\n" if model.__doc__ else ""
        lines.append(f"## {model.__name__}\n\n{about}| key | type | note |\n|---|---|---|")
        for name, kind in get_type_hints(model).items():
            if name in model.model_fields:
                lines.append(f"| `{name}` | {type_name(kind, models)} | {cell(comments.get(name, ''))} |")
        lines.append("")
    return "\n".join(lines)


def pages():
    return {
        "json.md": json_page(),
        "settings.md": settings_page(),
        "cli.md": "\n".join([CLI, *commands(get_command(app), ["surefoot"])]),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
