"""Numbers, dates, times and identifiers in a sentence, each in one spelling."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Literal

# A figure must be in both texts. A hint ("one", a date's year) may be, and a word is anything else.
Token = tuple[Literal["figure", "hint", "word", "mark"], str]

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|(?-i:May)|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = {word: value for value, word in enumerate(_SMALL.split())}
_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "bn": 10**9}
_ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth"
_COUNTING = {word: value for value, word in enumerate(_ORDINALS.split(), 1)}
_COUNTING |= {"once": 1, "single": 1, "twice": 2, "both": 2, "no": 0, "none": 0}
_SYMBOLS = {"$": "usd", "€": "eur", "£": "gbp", "¥": "yen", "%": "percent", "&": "and"}
_SYMBOLS |= {"°C": "celsius", "°F": "fahrenheit", "→": "to", "->": "to"}
_SCALE = "|".join(_SCALES)
_UNIT = "|".join(_SMALL.split()[1:10])
_BELOW_100 = rf"(?:(?:{_TENS.replace(' ', '|')})(?:[ -](?:{_UNIT}))?|{_SMALL.replace(' ', '|')})\b"
_TOKEN = re.compile(
    rf"""
    (?P<link>https?://[^\s<>()\[\]"]++|[\w.+-]{{1,64}}+@[\w.-]++|(?<![\w/])[~.]{{0,2}}/[\w./-]++)
    | (?P<iso>\d{{4}})[-/](?P<iso_month>\d\d?)[-/](?P<iso_day>\d\d?)(?:T(?=\d)|\b)
    | (?P<us_month>\d\d?)/(?P<us_day>\d\d?)/(?P<us>\d{{4}})\b
    | (?:(?P<month>{_MONTH})\ (?:the\ )?(?P<day>\d\d?)(?:st|nd|rd|th)?\b
        | (?P<day_first>\d\d?)(?:st|nd|rd|th)?\ (?:of\ )?(?P<month_last>{_MONTH}))(?:,?\ (?P<year>\d{{4}})\b)?
    | (?P<hour>\d\d?)(?=:\d\d|\ ?[ap]\.?m\b)(?::(?P<minute>\d\d)(?::(?P<second>\d\d))?)?
        (?:\ ?(?P<half>[ap])\.?m\b)?
    | (?P<noon>noon|midday|midnight)\b
    | (?P<phone>\(?\d{{3}}\)?[ .-]\d{{3}}[.-]\d{{4}})\b
    | (?P<sign>(?<![\w%)])[-−]|minus\ )?(?P<currency>[$€£¥])?
        (?P<number>(?:\d{{1,3}}(?:,\d{{3}})++|\d++)(?:\.\d++)?+|(?<!\w)\.\d++)(?!\.\d)
        (?:(?P<suffix>(?-i:[kK]|bn|(?(currency)[MB]|M)))\b|\ (?P<scale>{_SCALE})\b|st\b|nd\b|rd\b|th\b|\b
        | (?=(?:[kmgt]b|[kmc]?[gm]|ml|ms|lbs?|hrs?|mins?|x)\b))
    | (?P<spelt>(?:{_BELOW_100}|(?:{_SCALE})\b)
        (?:[ -](?:{_SCALE})\b(?:(?:\ and)?\ {_BELOW_100})?|(?<=hundred)(?:\ and)?\ {_BELOW_100}){{0,6}})
    | (?P<word>\w++(?:(?:\.(?=\w)|-(?=\w*\d)|/(?=[\w/]{{1,80}}\.\w))\w++){{0,20}}+(?:\+\+|\#)?)
    | (?P<symbol>°[CF]|->|[$€£¥%&→])
    | (?P<mark>[,;:()—–]|\ -\ )
    | (?P<sign_of_its_own>[<>≤≥≠✓✔✗✘✅❌👍👎])
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IDENTIFIER = re.compile(r"[\d_./+#\u2e80-\ud7ff]")  # also scripts that the embedder cannot read


def tokens(sentence: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(sentence):
        if word := found["word"]:
            yield ("figure", word.casefold()) if _IDENTIFIER.search(word) else ("word", word)
            if word.lower() in _COUNTING:
                yield "hint", str(_COUNTING[word.lower()])
        elif found["mark"]:
            yield "mark", found[0]
        elif found["number"]:
            yield "figure", _number(found)
            if found["currency"]:
                yield "word", _SYMBOLS[found["currency"]]
        elif spelt := found["spelt"]:
            yield "hint" if spelt.lower() == "one" else "figure", str(_spelt(spelt))
        elif found["symbol"]:
            yield "word", _SYMBOLS[found[0].upper()]
        elif found["hour"] or found["noon"]:
            yield "figure", _time(found)
        elif found["iso"] or found["us"] or found["day"] or found["day_first"]:
            yield from _date(found)
        else:
            yield "figure", re.sub(r"\D", "", found[0]) if found["phone"] else found[0].rstrip(".,;:!?/")


def spelt_number(text: str) -> int | None:
    """The value, if the whole text is a number in words."""
    found = _TOKEN.fullmatch(text)
    return _spelt(text) if found and found["spelt"] else None


def _number(found: re.Match[str]) -> str:
    digits = found["number"].replace(",", "")
    scale = _SUFFIXES.get(found["suffix"]) or _SCALES.get((found["scale"] or "").lower())
    if scale and len(digits) < 20:
        digits = f"{Decimal(digits) * scale:f}"
    if "." in digits:
        digits = (digits if digits[0] != "." else "0" + digits).rstrip("0").rstrip(".")
    return "-" + digits if found["sign"] else digits


def _spelt(words: str) -> int:
    total = group = 0
    for word in re.split("[ -]", words.lower()):
        scale = _SCALES.get(word)
        if scale is None:
            group += _VALUES.get(word, 0)
        elif scale < 1000:
            group = (group or 1) * scale
        else:
            total, group = total + (group or 1) * scale, 0
    return total + group


def _time(found: re.Match[str]) -> str:
    if found["noon"]:
        return "0:00" if found["noon"].lower() == "midnight" else "12:00"
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "p")
    return f"{hour}:{found['minute'] or '00'}:{found['second'] or '00'}".removesuffix(":00")


def _date(found: re.Match[str]) -> Iterator[Token]:
    name = (found["month"] or found["month_last"] or "")[:3].lower()
    month = _MONTHS.index(name) + 1 if name in _MONTHS else int(found["iso_month"] or found["us_month"] or 0)
    day = int(found["iso_day"] or found["us_day"] or found["day"] or found["day_first"])
    if month > 12:
        month, day = day, month
    yield "figure", f"{month}/{day}"
    if year := found["iso"] or found["us"] or found["year"]:
        yield "hint", year
