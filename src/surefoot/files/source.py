"""Opens a file and decodes its text."""

from __future__ import annotations

import itertools
import re
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from surefoot.errors import InputError
from surefoot.text import counted

STDIN = "-"
MAX_RECORD = 256_000_000  # characters in one line, row or JSON record
STRAY_BYTES = "it holds bytes that are not in the encoding of the rest of the file."

# Each code page added costs some short Western files: of 838, chardet reads 833 rightly given these, and
# 799 given all that it knows. Greek is left out because "Café – 5 €" was taken for it.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1250", "cp1251", "cp1252", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"),
)
_ZIP = b"PK\x03\x04"
_NOT_TEXT = {
    _ZIP: "is a spreadsheet or a zip archive. Save its sheet as CSV (UTF-8), or unpack it.",
    b"\xd0\xcf\x11\xe0": "is a spreadsheet. Save its sheet as CSV (UTF-8) and use that file.",
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first.",
    b"PAR1": "is a Parquet file. Save it as CSV or JSON Lines.",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_FENCE = re.compile(r"```[\w-]*\s*")


@dataclass(slots=True)
class Record:
    """One piece of a file. Where it could not be read, `problem` says why."""

    file: str
    line: int | None
    value: Any = None
    problem: str | None = None
    # For an object, the line on which each item of each of its lists begins.
    item_lines: dict[str, list[int]] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return self.file if self.line is None else f"{self.file}, line {self.line}"

    def error(self, message: object) -> InputError:
        return InputError(f"{self.where}: {message}")

    def get(self) -> Any:
        if self.problem:
            raise self.error(self.problem)
        return self.value

    def items(self, key: str | None = None) -> Iterator[Record]:
        """The items of this list, or of this object's list under `key`, as records of their own."""
        lines = None if key is None else self.item_lines.get(key)
        for index, item in enumerate(self.value if key is None else self.value[key]):
            yield Record(self.file, lines[index] if lines else self.line, item)


@dataclass
class Source:
    """A file that can be read any number of times. `notes` gathers what its reader should be told."""

    path: Path
    name: str
    encoding: str | None = None  # None is detected when text is first read
    piped: bool = False
    notes: list[str] = field(default_factory=list)
    # Files and folders near it that are part of it, and so are not to be read on their own.
    parts: set[Path] = field(default_factory=set)
    _tallies: Counter[tuple[str, str]] = field(default_factory=Counter)

    def tally(self, noun: str, what: str, amount: int = 1) -> None:
        """Count things for a note such as "3 lines held no message"."""
        self._tallies[noun, what] += amount

    def all_notes(self) -> list[str]:
        tallies = (+self._tallies).items()
        return [*self.notes, *(f"{self.name}: {counted(n, noun)} {what}." for (noun, what), n in tallies)]

    def note(self, message: str) -> None:
        if message not in self.notes and len(self.notes) < 20:
            self.notes.append(message)

    @cached_property
    def _head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(4)

    @property
    def is_zip(self) -> bool:
        return self._head == _ZIP

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """With every kind of line end as a newline. Use `has_stray_bytes` on what is read."""
        for magic, advice in _NOT_TEXT.items():
            if self._head.startswith(magic):
                raise InputError(f"{self.name} {advice}")
        self.encoding = self.encoding or self._detect_encoding()
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape") as file:
                if file.read(1) != "\ufeff":  # a named encoding, such as utf-8, may leave the mark in
                    file.seek(0)
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is cut short or is not {self.encoding} throughout. Save it as UTF-8."
            ) from None

    def read(self) -> str:
        """The whole text, for formats that cannot be read in pieces."""
        with self.text() as file:
            text = file.read(MAX_RECORD + 1)
        if len(text) > MAX_RECORD:
            raise InputError(f"{self.name} is longer than {MAX_RECORD:,} characters. Split it.")
        if stray := _STRAY_BYTE.search(text):
            raise Record(self.name, text.count("\n", 0, stray.start()) + 1).error(STRAY_BYTES)
        return text

    def lines(self) -> Iterator[str]:
        with self.text() as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_RECORD + 1), ""), 1):
                if len(line) > MAX_RECORD:
                    raise Record(self.name, number).error(f"it is longer than {MAX_RECORD:,} characters.")
                if number == 1 and _FENCE.fullmatch(line):
                    raise Record(self.name, 1).error("this is a Markdown code fence. Remove the ``` lines.")
                # Files joined end to end keep their byte-order marks, and DOS ends them with Ctrl-Z.
                yield line.lstrip("\ufeff\x1a")

    def _detect_encoding(self) -> str:
        import chardet

        # chardet weighs only the start of what it is given, and a file's first accent may come late.
        with self.path.open("rb") as file:
            blocks = itertools.filterfalse(_is_plain, iter(lambda: file.read(512), b""))
            sample = b"".join(itertools.islice(blocks, 400)).rstrip(b"\x1a")
        encoding = chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if encoding is None:
            raise InputError(f"{self.name} is not a text file. If it is one, name its --encoding.")
        if not encoding.lower().startswith(("ascii", "utf")):
            self.note(f"{self.name} was read as {encoding}. If wrong, save it as UTF-8 or use --encoding.")
        return encoding


def _is_plain(block: bytes) -> bool:
    """ASCII says nothing about a file's encoding, nor do NULs that only pad its end."""
    return block.isascii() and b"\0" not in block.rstrip(b"\0")


def has_stray_bytes(text: str) -> bool:
    return not text.isascii() and _STRAY_BYTE.search(text) is not None


@contextmanager
def open_source(path: Path | str, encoding: str | None = None) -> Iterator[Source]:
    """A file, a pipe, or standard input for `-`. A failure to read it leaves as an InputError."""
    name = "standard input" if str(path) == STDIN else str(path)
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {encoding!r}. Name one such as utf-8 or cp1250.") from None
    try:
        with ExitStack() as stack:
            if str(path) != STDIN and Path(path).is_file():
                yield Source(Path(path), name, encoding)
                return
            if Path(path).is_char_device() and not str(path).startswith("/dev/stdin"):
                raise InputError(f"{name} is a device, not a file.")
            pipe = sys.stdin.buffer if str(path) == STDIN else stack.enter_context(Path(path).open("rb"))
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-"))) / "piped"
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            yield Source(copy, name, encoding, piped=True)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
