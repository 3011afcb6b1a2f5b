"""YAML, and so JSON too, within limits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import yaml

from surefoot.files.source import Record, open_source

MAX_DEPTH = 100
# Aliases can make a small file stand for an endless one.
MAX_VALUES = 10_000_000


def read_yaml(path: Path | str) -> Any:
    with open_source(path) as source:
        text = source.read()
        try:
            _check_size(text, source.name)
            return yaml.load(text, _Loader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise Record(source.name, line).error(f"this is not valid YAML: {error.problem}.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise Record(source.name, None).error(f"this is not valid YAML: {error}") from None


_Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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
