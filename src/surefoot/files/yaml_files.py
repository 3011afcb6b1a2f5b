"""YAML, and so JSON too, within limits."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from surefoot.errors import InputError
from surefoot.files.source import Record, Source
from surefoot.text import shorten

MAX_DEPTH = 100
# Aliases can make a small file stand for an endless one.
MAX_VALUES = 10_000_000


_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_HINTS = {"```": " Remove the Markdown code fence.", ":\xa0": " A no-break space follows a colon."}
_TAG = "tag:yaml.org,2002:"
_CUT_BY_COMMENT = re.compile(r"[ \t]+#\w")


class Bare(str):
    """A scalar without quotes, as it was written: `no`, `1.10` and `2026-03-01` are not converted."""


class Lined(dict[str, Any]):
    """A mapping, and the line on which it begins."""

    line: int


def read_yaml(source: Source) -> Any:
    with _reading(source) as text:
        return yaml.load(text, _Loader)


def yaml_as_written(source: Source) -> list[Any]:
    """Each document, for files whose values are text. Only null is converted."""
    with _reading(source) as text:
        lines = text.split("\n")

        def build(node: Any) -> Any:
            here = Record(source.name, node.start_mark.line + 1)
            if isinstance(node, yaml.SequenceNode):
                return [build(item) for item in node.value]
            if isinstance(node, yaml.MappingNode):
                return _mapping(node, here, build)
            if node.style:
                return node.value
            end = node.end_mark
            if node.value and end.line < len(lines) and _CUT_BY_COMMENT.match(lines[end.line], end.column):
                raise here.error(
                    "YAML would drop the text from ' #' on as a comment. Put the value in quotes or, "
                    "if it is a comment, a space after the #."
                )
            return None if node.tag == _TAG + "null" else Bare(node.value)

        return [build(document) for document in yaml.compose_all(text, _Loader)]


def _mapping(node: Any, here: Record, build: Callable[[Any], Any]) -> Lined:
    found = Lined()
    merged: dict[Any, Any] = {}
    found.line = here.line or 0
    for key, value in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise here.error("a value that begins with { or [ must be in quotes, unless it is JSON.")
        built = build(value)
        if key.tag == _TAG + "merge":
            for other in reversed(built) if isinstance(built, list) else [built]:
                if not isinstance(other, dict):
                    raise here.error("only a mapping can follow <<.")
                merged |= other
        elif key.value in found:
            raise Record(here.file, key.start_mark.line + 1).error(
                f"{shorten(key.value, 40)!r} is given twice. Is a dash missing before a new item?"
            )
        else:
            found[key.value] = built
    found.update({name: value for name, value in merged.items() if name not in found})
    return found


@contextmanager
def _reading(source: Source) -> Iterator[str]:
    text = source.read()
    try:
        _check_size(text, source.name)
        yield text
    except InputError:
        raise
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        near = "\n".join(text.split("\n")[max((line or 1) - 2, 0) : line or 1])
        hint = next((hint for sign, hint in _HINTS.items() if sign in near), "")
        raise Record(source.name, line).error(f"this is not valid YAML: {error.problem}.{hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Record(source.name, None).error(f"this is not valid YAML: {error}") from None


def _check_size(text: str, name: str) -> None:
    """Count values, with each alias standing for all of its anchor's, before any is built."""
    values = 0
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, values))
            sizes[event.anchor] = MAX_VALUES  # until it ends, an alias to it would be a loop
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_nodes.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_nodes) > MAX_DEPTH or values > MAX_VALUES:
            limits = f"{MAX_DEPTH} levels or {MAX_VALUES:,} values"
            line = event.start_mark.line + 1 if event.start_mark else None
            raise Record(name, line).error(f"the file has more than {limits}.")
