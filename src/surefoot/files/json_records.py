"""JSON and JSON Lines, a record at a time."""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from surefoot.errors import InputError
from surefoot.files.source import MAX_RECORD, STRAY_BYTES, Record, Source, has_stray_bytes, open_source

MAX_DEPTH = 128

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep."
_BLOCK = 1 << 18
_SPACE = re.compile("[ \t\n\ufeff\x1a]*")
_OPENING = re.compile(r'\s*(?:(?://|#)[^\n]*\n\s*)*(?:\{\s*(?:["\'}/]|\w+\s*:|$)|\[\s*(?:[\[\]{/]|$))')
# Not orjson, which rounds integers past 64 bits and refuses the NaN that Python's own logs hold.
_DECODER = json.JSONDecoder()


def looks_like_json(source: Source) -> bool:
    with source.text() as file:
        opening = file.read(4096)
    if _OPENING.match(opening):
        return True
    if source.path.suffix.lower() in (".csv", ".tsv"):
        return False  # a quoted cell may hold lines of JSON
    named = source.path.suffix.lower() in (".json", ".jsonl", ".ndjson")
    return bool(opening.strip()) and (named or '\n{"' in opening)


def json_records(source: Source) -> Iterator[Record]:
    """Each line of JSON Lines, each item of a list, or else the document itself.

    A bad line is a record with a `problem`. A broken document raises, as nothing after it can be read.
    """
    if _one_a_line(source):
        for number, line in enumerate(source.lines(), 1):
            if line.strip():
                yield parse_json(line, Record(source.name, number))
    else:
        with source.text() as file:
            yield from _Document(file, source.name).records()


def json_beside(source: Source, relative: Path) -> Record | None:
    """A JSON document that is part of `source`. None unless it is there, in or below the same folder."""
    path = source.path.parent / relative
    if source.piped or relative.anchor or ".." in relative.parts or not os.path.isfile(path):  # noqa: PTH113
        return None
    source.parts.add(path)
    record = Record(str(path), None)
    try:
        with open_source(path) as part:
            return parse_json(part.read(), record)
    except InputError as error:
        record.problem = str(error)
        return record


def parse_json(text: str, record: Record) -> Record:
    """Fill in the record's value, or its problem."""
    try:
        record.value = _DECODER.decode(text)
        record.problem = _flaw(text, record.value)
    except (ValueError, RecursionError) as error:
        record.problem = _explain(error, text)
    return record


def too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return False
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    return True


def _flaw(text: str, value: Any) -> str | None:
    if has_stray_bytes(text):
        return STRAY_BYTES
    if text.count("[") + text.count("{") > MAX_DEPTH and too_deep(value):
        return _TOO_DEEP
    return None


def _explain(error: Exception, text: str) -> str:
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if not isinstance(error, json.JSONDecodeError):
        return "it holds a number with thousands of digits."
    return _invalid(error.msg.removesuffix(" at").removesuffix(" starting"), text[error.pos :][:20])


def _invalid(reason: str, rest: str) -> str:
    if not rest.strip() or reason.startswith("Unterminated"):
        return "the JSON stops short. Was the file cut off, or is it still being written?"
    hints = {
        ("//", "/*", "#"): "JSON has no comments",
        ("}", "]"): "is there a comma before this bracket, or a bracket too many?",
        ("'", "“", "”", "‘"): "JSON takes only straight double quotes",
        ("True", "False", "None"): "JSON spells these true, false and null",
        ("```",): "remove the Markdown code fence",
    }
    hint = next((hint for starts, hint in hints.items() if rest.startswith(starts)), reason.lower())
    shown = rest.partition("\n")[0] or rest[0]
    return f"this is not valid JSON at {shown!r} ({hint})."


def _one_a_line(source: Source) -> bool:
    with source.text() as file:
        filled = (line for line in file.read(4 * _BLOCK).split("\n") if line.strip())
        opening = [line.rstrip() for line in itertools.islice(filled, 3)]
    if not opening or opening[0].strip() in ("[", "{", "[{"):
        return False
    whole = [parse_json(line, Record("", None)).problem is None for line in opening]
    if len(opening) > 1 and (whole[0] or all(whole[1:] + [line[0] == "{" for line in opening[1:]])):
        # A list written an item a line has commas or a closing bracket, so its lines are not whole.
        return whole[0] or not opening[0].startswith("[")
    named = source.path.suffix.lower() in (".jsonl", ".ndjson")
    return named and not opening[0].endswith((",", "[", "{"))


class _Document:
    """Walks the outer brackets itself, to count lines and to hold one item of a list at a time.

    ijson 3.6 reads a 4 MB list in 20 ms to this class's 30, but gives no line for an item or an error,
    refuses NaN and (with floats) integers past 64 bits, and turns a lone surrogate into "?".
    """

    def __init__(self, file: TextIO, name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[Record]:
        while opening := self._peek():
            if opening == "[":
                yield from (self._value() for _ in self._members("]"))
            else:
                yield self._object() if opening == "{" else self._value()

    def _object(self) -> Record:
        record = Record(self._name, self._line, {})
        for _ in self._members("}"):
            self._expect('"', "a name in double quotes")
            key = self._value().get()
            self._expect(":", "a colon")
            self._advance(self._at + 1)
            if self._peek() == "[":
                items = [self._value() for _ in self._members("]")]
                record.value[key] = [item.get() for item in items]
                record.item_lines[key] = [item.line or 0 for item in items]
            else:
                record.value[key] = self._value().get()
        return record

    def _members(self, closing: str) -> Iterator[None]:
        self._advance(self._at + 1)
        if self._peek() != closing:
            yield
            while self._peek() == ",":
                self._advance(self._at + 1)
                yield
            self._expect(closing, f"a comma or {closing}")
        self._advance(self._at + 1)

    def _value(self) -> Record:
        self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError as error:
                near_end = error.pos > len(self._text) - 16 or error.msg.startswith("Unterminated")
                if near_end and self._read_more():
                    continue
                line = self._line + self._text.count("\n", self._at, error.pos)
                raise Record(self._name, line).error(_explain(error, self._text)) from None
            except (ValueError, RecursionError) as error:
                raise Record(self._name, self._line).error(_explain(error, "")) from None
            # A number that ends near the end of the text may go on in the next block.
            if end < len(self._text) - 2 or not self._read_more():
                break
        record = Record(self._name, self._line, value, _flaw(self._text[self._at : end], value))
        self._advance(end)
        return record

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._advance(space.end() if space else self._at)
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _read_more(self) -> bool:
        """Double what is held, so that parsing a large value again and again stays linear."""
        held = len(self._text) - self._at
        if held > MAX_RECORD:
            raise Record(self._name, self._line).error(f"it is longer than {MAX_RECORD:,} characters.")
        block = self._file.read(min(max(_BLOCK, held), MAX_RECORD + 1 - held))
        if block:
            self._text, self._at = self._text[self._at :] + block, 0
        return bool(block)

    def _expect(self, sign: str, wanted: str) -> None:
        if self._peek() != sign:
            rest = self._text[self._at : self._at + 20]
            raise Record(self._name, self._line).error(_invalid(f"expecting {wanted}", rest))
