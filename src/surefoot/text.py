"""Small helpers for text that came from users and models."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby
from os.path import commonprefix

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def well_formed(text: str) -> str:
    """Replace lone surrogates and NUL, which databases and tokenizers refuse."""
    return text.encode(errors="replace").decode().replace("\x00", "?")


def composed(text: str) -> str:
    """One spelling (NFC) for letters that may be written whole or as a base and its marks."""
    return unicodedata.normalize("NFC", text)


def printable(text: str) -> str:
    """Spell out control characters, so that the text cannot drive a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.encode(errors="replace").decode())


def shorten(text: str, width: int) -> str:
    """One line of at most `width` characters."""
    line = " ".join(text.split(maxsplit=width)[:width])
    return line if len(line) <= width else line[: width - 1] + "…"


def shorten_among(text: str, others: Iterable[str], width: int) -> str:
    """As `shorten`, but a text that would then read like another keeps the places where they differ."""
    short, line = shorten(text, width), " ".join(text.split())
    alike = {" ".join(other.split()) for other in others if shorten(other, width) == short} - {line}
    if not alike:
        return short
    forks = sorted({len(commonprefix([line, other])) for other in alike})  # noqa: RUF071 - these are no paths
    room = max((width - 1) // (len(forks) + 1) - 1, 2)
    kept = set(range(room))
    for fork in forks:
        start = min(fork - room // 2, len(line) - room)
        kept.update(range(start, start + room))
    runs = groupby(range(len(line)), kept.__contains__)
    return "".join("".join(line[at] for at in places) if shown else "…" for shown, places in runs)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or lists them all."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(choices)}."
