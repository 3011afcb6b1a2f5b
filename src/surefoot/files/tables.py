"""Tables: CSV, TSV and their relatives, or JSON objects."""

from __future__ import annotations

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from surefoot.errors import InputError
from surefoot.files import values
from surefoot.files.json_records import json_records, looks_like_json
from surefoot.files.rows import MissingColumnsError, Row, column_key, json_row
from surefoot.files.source import MAX_RECORD, STRAY_BYTES, Record, Source, has_stray_bytes
from surefoot.text import counted, shorten

MAX_TITLE_LINES = 50

_SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\s]*', re.IGNORECASE)
_BARE_NUMBER = re.compile(r"[\d\s.,%]+")
_TOTALS = frozenset({"total", "totals", "grand total", "subtotal", "gesamt", "summe"})
# These are also likely names for a task.
_SUMMARIES = frozenset({"sum", "average", "avg", "mean", "overall", "count", "all"})
# A model called 4.1, or an answer of 2,5, says nothing about how the file writes its numbers.
_WORD_COLUMNS = ("answer", "arm", "model", "note", "version")


def read_table(
    source: Source, required: Sequence[str], *, verdict: str | None = None, prose: str | None = None
) -> Iterator[Row]:
    """The rows of a table that has the `required` columns. A row that cannot be read has a problem.

    `verdict` names a column of passes and failures, which tells a row of totals from a task called "total".
    `prose` names a column of free text, which does the same, and whose cells keep their surrounding space.
    """
    if looks_like_json(source):
        return _json_rows(source, required)
    return _Delimited(source, required, verdict, prose).rows()


def _json_rows(source: Source, required: Sequence[str]) -> Iterator[Row]:
    """JSON writers leave out what is blank, so a column is missing only if no row has it."""
    rows = (json_row(each) for record in json_records(source) for each in _unwrapped(record, required))
    opening = list(itertools.islice(rows, 100))
    found = dict.fromkeys(name for row in opening for name in row.cells)
    missing = [column for column in required if not any(row.has(column) for row in opening)]
    # No row can do without the first column, so there is no need to read on.
    if found and missing and missing[0] == required[0]:
        raise MissingColumnsError(source.name, missing, found)
    for row in itertools.chain(opening, rows):
        missing = [column for column in missing if not row.has(column)]
        yield row
    if found and missing:
        raise MissingColumnsError(source.name, missing, found)


def _unwrapped(record: Record, required: Sequence[str]) -> Iterable[Record]:
    """The rows in a list on one line, or in a wrapper such as {"results": [...]}."""
    value = record.value
    if record.problem is None and isinstance(value, list):
        return record.items()
    if record.problem is None and isinstance(value, dict) and required:
        lists = [key for key, items in value.items() if isinstance(items, list) and items]
        if lists and not json_row(record).has(required[0]):
            fitting = [key for key in lists if json_row(next(record.items(key))).has(required[0])]
            if len(fitting) == 1:
                return record.items(fitting[0])
    return [record]


class _Delimited:
    def __init__(
        self, source: Source, required: Sequence[str], verdict: str | None, prose: str | None
    ) -> None:
        # The limit is the whole process's, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
        self._source = source
        self._required = [column_key(name) for name in required]
        self._verdict = verdict
        self._separator, self._header_line, self._columns = self._find_header(required)
        self._prose = self._columns.index(prose) if prose in self._columns else None
        self._labels_of_rows: set[str] = set()
        self._latest_follows_gap = False

    def rows(self) -> Iterator[Row]:
        records = self._filled()
        for record, following in itertools.pairwise(itertools.chain(records, [None])):
            assert record is not None
            if record.problem:
                yield Row(record, {})
                continue
            cells = record.value
            if column_key(cells[0][:200]) == self._columns[0] and _keys(cells) == self._columns:
                continue  # files joined end to end repeat their header
            row = Row(record, self._by_column(cells), self._decimal_mark)
            if what := self._not_data(row, last=following is None):
                self._source.note(f"{record.where}: left out as {what}: {shorten(_first(cells), 40)!r}.")
                continue
            record.problem = self._misfit(cells, row)
            yield row

    def _filled(self) -> Iterator[Record]:
        gap = False
        for record in self._records():
            if filled := bool(record.problem or any(record.value)):
                self._latest_follows_gap = gap
                yield record
            gap = not filled

    def _by_column(self, cells: list[str]) -> dict[str, str]:
        return {name: cell for name, cell in zip(self._columns, cells, strict=False) if name}

    def _find_header(self, required: Sequence[str]) -> tuple[str, int, list[str]]:
        """The first line that holds the required names, under whichever separator shows them."""
        opening = list(itertools.islice(self._source.lines(), MAX_TITLE_LINES + 1))
        if len(opening) <= MAX_TITLE_LINES and not any(line.strip() for line in opening):
            raise InputError(f"{self._source.name} is empty.")
        stated = _SEP_LINE.fullmatch(opening[0])
        separators = stated[1] if stated and stated[1] not in '" ' else _SEPARATORS
        nearest: tuple[tuple[int, int], list[str]] = (-1, 0), []
        for number, line in enumerate(opening, 1):
            splits = [(separator, _keys(_split(line[:100_000], separator))) for separator in separators]
            for separator, names in sorted(splits, key=lambda split: -len(split[1])):
                present = sum(name in names for name in self._required)
                if present == len(self._required) and names:
                    if twice := [name for name, n in Counter(filter(None, names)).items() if n > 1]:
                        raise Record(self._source.name, number).error(
                            f"two columns are called {shorten(twice[0], 40)!r}. Rename or remove one."
                        )
                    return separator, number, names
                if (fit := (present, len(names))) > nearest[0]:
                    nearest = fit, names
        missing = [name for name in required if column_key(name) not in nearest[1]]
        raise MissingColumnsError(self._source.name, missing, filter(None, nearest[1]))

    def _records(self) -> Iterator[Record]:
        taken: list[str] = []

        def lines() -> Iterator[str]:
            for line in itertools.islice(self._source.lines(), self._header_line, None):
                taken.append(line)
                yield line

        reader = csv.reader(lines(), delimiter=self._separator, skipinitialspace=True, strict=True)
        number = self._header_line + 1
        while True:
            record = Record(self._source.name, number)
            try:
                cells = next(reader)
            except StopIteration:
                return
            except csv.Error:
                if len(taken) > 1 or taken[0].count('"') % 2:
                    raise record.error('a quote (") opens here and is not closed.') from None
                # Text after a closing quote. Tab-separated files often leave quotes as they are.
                cells = taken[0].split("\t") if self._separator == "\t" else _split(taken[0], self._separator)
            record.value = [cell.strip() for cell in cells]
            if self._prose_in(record.value):
                record.value[self._prose] = cells[self._prose or 0]
            if any(map(has_stray_bytes, taken)):
                record.problem = STRAY_BYTES
            number += len(taken)
            taken.clear()
            yield record

    def _prose_in(self, cells: list[str]) -> str:
        return cells[self._prose] if self._prose is not None and self._prose < len(cells) else ""

    def _misfit(self, cells: list[str], row: Row) -> str | None:
        width = len(self._columns)
        if any(cells[width:]):
            return (
                f"the row has {len(cells)} cells under {counted(width, 'column')}. "
                f"Put quotes around a cell that holds {self._separator!r}."
            )
        if absent := [name for name in self._required if name not in row.cells]:
            return f"the row ends before its {absent[0]!r} cell."
        return None

    def _not_data(self, row: Row, *, last: bool) -> str | None:
        cells = row.record.value
        first = _first(cells)
        if first.startswith("# ") and len(cells) == 1 < len(self._columns):
            return "a comment"
        alone = cells[0] == first and not any(cells[1:]) and len(self._required) > 1
        if last and alone and " " in first and self._latest_follows_gap:
            return "a footnote"
        label = values.folded(first[:40]).rstrip(": ")
        if (label not in _TOTALS and label not in _SUMMARIES) or label in self._labels_of_rows:
            return None
        if (prose := self._prose_in(cells)) not in ("", first) and not _BARE_NUMBER.fullmatch(prose):
            return None
        key = row.get(self._required[0]) if self._required else first
        if key and key != first and values.decimal_mark_of(key) is None and not key.isdigit():
            return None  # the word is some other column's value, beside a real name
        cell = (row.get(self._verdict) if self._verdict else None) or ""
        try:
            graded = values.verdict(cell) is not None
        except ValueError:
            return "a row of totals"
        if label in _TOTALS and (not graded or (last and not cell.isalpha())):
            return "a row of totals"
        self._labels_of_rows.add(label)
        return None

    def _decimal_mark(self, column: str, written: str) -> str | None:
        marks = self._marks_seen.get(column) or set().union(*self._marks_seen.values())
        if len(marks) == 1:
            return next(iter(marks))
        # Semicolons are how a spreadsheet saves a table where commas are the decimal mark.
        return "." if written == "." and not marks and self._separator != ";" else None

    @cached_property
    def _marks_seen(self) -> dict[str, set[str]]:
        """Costs a second pass over the file, which only a number such as 1,234 sets off."""
        seen: dict[str, set[str]] = {}
        words = {*self._required, *_WORD_COLUMNS}
        for record in self._records():
            for name, cell in self._by_column(record.value).items():
                if name not in words and (mark := values.decimal_mark_of(cell)):
                    seen.setdefault(name, set()).add(mark)
        return seen


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True), [])


def _keys(cells: list[str]) -> list[str]:
    names = [column_key(cell[:200]) for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def _first(cells: list[str]) -> str:
    return next(filter(None, cells))
