"""Opens a file and decodes its text."""

from __future__ import annotations

import codecs
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from surefoot.errors import InputError

STDIN = "-"
MAX_RECORD = 256_000_000  # characters in one line, row or JSON record
NOT_UTF8 = "it holds bytes that are not UTF-8, though the rest of the file is"

_BLOCK = 1 << 18
# UTF-32's little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_SPREADSHEET = "is a spreadsheet. Save its sheet as CSV (UTF-8) and use that file."
_NOT_TEXT = {
    b"\xd0\xcf\x11\xe0": _SPREADSHEET,
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Unpack it first.",
    b"PAR1": "is a Parquet file. Save it as CSV or JSON Lines.",
}
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
# Western text has the odd accent. Whole words of them are another script in its own code page.
_OTHER_SCRIPT = re.compile("[\udc80-\udcff]{4}")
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

    def items(self, key: str) -> Iterator[Record]:
        """The items of one of this object's lists, as records of their own."""
        lines = self.item_lines.get(key)
        for index, item in enumerate(self.value[key]):
            yield Record(self.file, lines[index] if lines else self.line, item)


class Source:
    """A file that can be read any number of times. `notes` gathers what its reader should be told."""

    def __init__(self, path: Path, name: str, *, piped: bool = False) -> None:
        self.path = path
        self.name = name
        self.piped = piped
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        if message not in self.notes and len(self.notes) < 20:
            self.notes.append(message)

    @cached_property
    def head(self) -> bytes:
        with self.path.open("rb") as file:
            return file.read(4096)

    @property
    def is_zip(self) -> bool:
        return self.head.startswith(b"PK\x03\x04")

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """With every kind of line end as a newline. Use `has_stray_bytes` on what is read."""
        errors = "surrogateescape" if self._encoding.startswith("utf-8") else "strict"
        try:
            with self.path.open(encoding=self._encoding, errors=errors) as file:
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is cut short or is not {self._encoding} throughout. Save it as UTF-8."
            ) from None

    def read(self) -> str:
        """The whole text, for formats that cannot be read in pieces."""
        with self.text() as file:
            text = file.read(MAX_RECORD + 1)
        if len(text) > MAX_RECORD:
            raise InputError(f"{self.name} is longer than {MAX_RECORD:,} characters. Split it.")
        if stray := _STRAY_BYTE.search(text):
            raise Record(self.name, text.count("\n", 0, stray.start()) + 1).error(f"{NOT_UTF8}.")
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

    @cached_property
    def _encoding(self) -> str:
        head = self.head
        for mark, encoding in _MARKS:
            if head.startswith(mark):
                return encoding
        self._refuse_binary()
        even, odd = head[::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) // 4 and min(even, odd) <= len(head) // 50:
            return "utf-16-be" if even > odd else "utf-16-le"
        if b"\0" in head[:8] or even + odd > 8 + len(head) // 50:
            raise InputError(f"{self.name} is not a text file.")
        return self._one_byte_or_utf8()

    def _refuse_binary(self) -> None:
        if self.is_zip:
            try:
                with zipfile.ZipFile(self.path) as archive:
                    sheet = not {"xl/workbook.xml", "content.xml"}.isdisjoint(archive.namelist())
            except (zipfile.BadZipFile, ValueError, NotImplementedError):
                raise InputError(f"{self.name} is a zip archive that is damaged or unfinished.") from None
            raise InputError(f"{self.name} {_SPREADSHEET if sheet else 'is a zip archive. Unpack it first.'}")
        for magic, advice in _NOT_TEXT.items():
            if self.head.startswith(magic):
                raise InputError(f"{self.name} {advice}")

    def _one_byte_or_utf8(self) -> str:
        """One damaged character must not turn all of a UTF-8 file's accents into something else."""
        other_script = False
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        valid = invalid = 0
        with self.path.open("rb") as file:
            while valid <= invalid + 100 and (block := file.read(_BLOCK)):
                if not (text := decoder.decode(block)).isascii():
                    valid += _BEYOND_ASCII.subn("", text)[1]
                    invalid += _STRAY_BYTE.subn("", text)[1]
                    other_script = other_script or _OTHER_SCRIPT.search(text) is not None
        invalid += len(decoder.decode(b"", final=True))
        if valid * 10 >= invalid:
            return "utf-8"
        if other_script:
            raise InputError(f"{self.name} is neither UTF-8, UTF-16 nor Windows-1252. Save it as UTF-8.")
        self.note(f"{self.name} is not UTF-8, so it was read as Windows-1252.")
        return "cp1252"


def has_stray_bytes(text: str) -> bool:
    return not text.isascii() and _STRAY_BYTE.search(text) is not None


@contextmanager
def open_source(path: Path | str) -> Iterator[Source]:
    """A file, a pipe, or standard input for `-`. A failure to read it leaves as an InputError."""
    name = "standard input" if str(path) == STDIN else str(path)
    try:
        with ExitStack() as stack:
            if str(path) != STDIN and Path(path).is_file():
                yield Source(Path(path), name)
                return
            if Path(path).is_char_device() and not str(path).startswith("/dev/stdin"):
                raise InputError(f"{name} is a device, not a file.")
            pipe = sys.stdin.buffer if str(path) == STDIN else stack.enter_context(Path(path).open("rb"))
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="surefoot-"))) / "piped"
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
            yield Source(copy, name, piped=True)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None
