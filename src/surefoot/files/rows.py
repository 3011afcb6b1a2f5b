"""A row of a table, from delimited text or from JSON."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

from surefoot import jsonio
from surefoot.errors import InputError
from surefoot.files import values
from surefoot.files.source import Record
from surefoot.text import composed, shorten

T = TypeVar("T")

_GAPS = re.compile(r"[\s_-]+")


class MissingColumnsError(InputError):
    def __init__(self, where: str, missing: Sequence[str], found: Iterable[str]) -> None:
        self.found = list(found)
        names = ", ".join(shorten(name, 40) for name in self.found[:40]) or "none"
        super().__init__(f"{where}: there is no column {' or '.join(map(repr, missing))}. It has: {names}.")
        self.missing = list(missing)


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """One spelling for "Task ID", "task-id" and "task_id"."""
    return _GAPS.sub("_", values.folded(name))


@dataclass(slots=True)
class Row:
    """Cells by `column_key`. A column that is absent reads as blank; a bad cell raises InputError."""

    record: Record
    cells: dict[str, Any]
    # Asked about a column's number such as 1,234, with the mark that it has. JSON's is the point.
    decimal_mark: Callable[[str, str], str | None] = lambda _, written: "." if written == "." else None

    def has(self, column: str) -> bool:
        return column_key(column) in self.cells or self.get(column) is not None

    def get(self, column: str) -> Any:
        """The cell as it was written. In JSON, dots reach into objects: `result.passed`."""
        key = column_key(column)
        if key in self.cells or "." not in key:
            return self.cells.get(key)
        first, *rest = key.split(".")
        value = self.cells.get(first)
        for part in rest:
            members = value if isinstance(value, dict) else {}
            value = next((item for name, item in members.items() if column_key(name) == part), None)
        return value

    def name(self, column: str) -> str | None:
        return self._read(column, values.name)

    def text(self, column: str) -> str | None:
        value = self.get(column)
        if value is None or value != value:
            return None
        text = value if isinstance(value, str) else jsonio.dumps(value).decode()
        return composed(text).rstrip("\0").strip() or None

    def verdict(self, column: str) -> bool | None:
        return self._read(column, values.verdict)

    def number(self, column: str, *, unit: str = "") -> float | None:
        mark = partial(self.decimal_mark, column_key(column))
        return self._read(column, lambda value: values.number(value, mark, unit=unit))

    def _read(self, column: str, convert: Callable[[Any], T]) -> T | None:
        if self.record.problem:
            raise self.record.error(self.record.problem)
        value = self.get(column)
        try:
            return None if value is None else convert(value)
        except ValueError as cause:
            raise self.record.error(f"{column!r} is {shorten(repr(value), 60)}: {cause}.") from None


def json_row(record: Record) -> Row:
    """A record that is no object becomes a row with a problem."""
    if not isinstance(record.value, dict):
        record.problem = record.problem or "a row must be a JSON object."
        return Row(record, {})
    cells = {column_key(name): value for name, value in record.value.items()}
    if len(cells) < len(record.value):  # the exact spelling wins
        cells |= {name: value for name, value in record.value.items() if name in cells}
    return Row(record, cells)
