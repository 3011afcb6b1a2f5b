"""Everything that a program can be written against, one line an item."""

import inspect
import re
import typing

from pydantic import BaseModel
from typer.main import get_command

import surefoot
from surefoot.cli import app
from surefoot.config import Settings, load_settings
from surefoot.pipeline.core import Pipeline
from surefoot.reports import Report
from surefoot.server.app import Server
from surefoot.wrapper.instrument import Instrumentation
from surefoot.wrapper.run import RunBlock


def surface():
    lines = {f"name surefoot.{name}" for name in surefoot.__all__}
    lines.update(_arguments("compare", surefoot.compare), _arguments("Surefoot", surefoot.Surefoot))
    for label, kind in (("Surefoot", surefoot.Surefoot), ("run", RunBlock), ("instrument", Instrumentation)):
        for name, member in vars(kind).items():
            if not name.startswith("_"):
                lines.add(f"name {label}.{name}")
                lines.update(_arguments(f"{label}.{name}", member) if callable(member) else ())
    lines.update(_commands("command surefoot", get_command(app)), _routes())
    lines.update(_fields("setting ", Settings), _fields("report ", Report))
    return lines


def _arguments(label, function):
    given = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for place, each in enumerate(given, 1):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"argument {label}: {each.name} at {place}"
        if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY) and each.default is not each.empty:
            yield f"argument {label}: optional {each.name}"


def _commands(path, command):
    yield path
    for parameter in command.params:
        yield from (f"{path} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for name, each in getattr(command, "commands", {}).items():
        yield from _commands(f"{path} {name}", each)


def _routes():
    pipeline = Pipeline(load_settings(upstream="http://127.0.0.1:9/v1"))
    try:
        for route in Server(pipeline).app.router.routes():
            if route.method != "HEAD":
                yield f"route {route.method} {re.sub(r'{.*?}', '{}', route.resource.canonical)}"
    finally:
        pipeline.close(0)


def _fields(prefix, model):
    for name, field in model.model_fields.items():
        yield prefix + name
        for inner in _models_in(field.annotation):
            yield from _fields(f"{prefix}{name}.", inner)


def _models_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models_in(argument)
