"""Names, numbers and verdicts as people and spreadsheets write them. Each raises ValueError with a cause."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from typing import Any

from surefoot.text import composed

MAX_NAME = 100_000

_VERDICTS = {
    **dict.fromkeys(("true", "1", "yes", "pass", "passed"), True),
    **dict.fromkeys(("false", "0", "no", "fail", "failed"), False),
}
_MISSING = frozenset({"", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none", "<na>"})
_SIGNS = re.compile(r"us\$|usd|[$€£¥]|eur|gbp")
_SECONDS = re.compile(r"(ms|s|secs?|seconds?|min)$")
_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:[.,]\d{1,9})?)")
_SPACED_GROUPS = re.compile(r"[1-9]\d{0,2}(?:[ '’]\d{3})+(?:[.,]\d+)?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_SPELLINGS = {
    mark: re.compile(rf"(?:[1-9]\d{{0,2}}(?:[{group}]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:e[-+]?\d{{1,3}})?")
    for mark, group in ((".", ","), (",", "."))
}


def folded(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).strip().casefold()


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 20 and folded(value) in _MISSING
    return value is None or value != value


def name(value: Any) -> str | None:
    """A task's or an arm's name, spelled one way however it was saved."""
    if value is None or value != value:
        return None
    if isinstance(value, dict | list):
        raise ValueError("a name must be text or a number")
    if isinstance(value, bool):
        return str(value).lower()
    # Data frames write a column of whole numbers with one gap in it as 1.0, 2.0.
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    if len(text) > MAX_NAME:
        raise ValueError(f"a name may have at most {MAX_NAME:,} characters")
    return composed(text).replace("\xa0", " ").rstrip("\0").strip() or None


def verdict(value: Any) -> bool | None:
    if is_missing(value):
        return None
    if isinstance(value, int | float) and value in (0, 1):
        return bool(value)
    if isinstance(value, str):
        word = folded(value)
        if re.fullmatch(r"[01][.,]0+", word):
            word = word[0]
        if word in _VERDICTS:
            return _VERDICTS[word]
    raise ValueError("write true or false, 1 or 0, yes or no, pass or fail, or leave it blank if ungraded")


def number(value: Any, decimal_mark: Callable[[str], str | None], *, unit: str = "") -> float | None:
    """`decimal_mark` is asked about a number such as 1,234. `unit` is "money", "seconds" or nothing."""
    if is_missing(value):
        return None
    if isinstance(value, bool | dict | list):
        raise ValueError("that is not a number")
    if isinstance(value, str):
        value = _written_number(folded(value), decimal_mark, unit)
    if not -1e300 < value < 1e300:
        raise ValueError("a number must be finite")
    if unit and value < 0:
        raise ValueError("that cannot be negative")
    return float(value)


def foreign_currency(value: Any) -> str | None:
    found = _SIGNS.search(folded(value)) if isinstance(value, str) else None
    return found[0].upper() if found and found[0] not in ("$", "us$", "usd") else None


def decimal_mark_of(text: str) -> str | None:
    """The decimal mark that a number shows it was written with, if it can be read only one way."""
    digits = _digits(_SECONDS.sub("", _SIGNS.sub("", folded(text[:100]))).rstrip("%"))[1]
    fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
    return fitting[0] if len(fitting) == 1 and any(map(str.isdigit, digits)) else None


def _written_number(text: str, decimal_mark: Callable[[str], str | None], unit: str) -> float:
    if len(text) > 100:
        raise ValueError("that is not a number")
    times, over = 1, 1
    if unit == "money":
        text = _SIGNS.sub("", text, count=1)
    elif unit == "seconds":
        if clock := _CLOCK.fullmatch(text):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3].replace(",", "."))
        if suffix := _SECONDS.search(text):
            text = text[: suffix.start()]
            times, over = {"ms": (1, 1000), "min": (60, 1)}.get(suffix[0], (1, 1))
    elif text.endswith("%"):
        text, over = text[:-1], 100
    sign, digits = _digits(text)
    fitting = [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(digits)]
    if not fitting or not any(map(str.isdigit, digits.partition("e")[0])):
        raise ValueError("that is not a number")
    mark = decimal_mark(digits[-4]) if _EITHER_WAY.fullmatch(digits) else fitting[0]
    if mark is None:
        small, large = digits.replace(",", "."), digits[:-4] + digits[-3:]
        raise ValueError(
            f"its {digits[-4]!r} could mark decimals or thousands, and no other number in the file shows "
            f"which. Write {small}0 or {large}"
        )
    plain = digits.replace("," if mark == "." else ".", "").replace(",", ".")
    return sign * float(plain) * times / over


def _digits(text: str) -> tuple[int, str]:
    text = text.strip().replace("−", "-")
    if text.startswith("(") and text.endswith(")"):  # an accountant's minus
        text = "-" + text[1:-1]
    sign, digits = -1 if text.startswith("-") else 1, text.removeprefix("-").removeprefix("+").strip()
    if _SPACED_GROUPS.fullmatch(digits):
        digits = re.sub("[ '’]", "", digits)
    return sign, digits
