"""Short answers: a label, a choice or a figure, alone or stated after reasoning."""

from __future__ import annotations

import re
import unicodedata

from surefoot.stability.values import words_of

_MAX_WORDS = 3
_MAX_CHARACTERS = 60
_HEADING = (
    r"(?:(?:final|correct|best|right) )?(?:answer|label|verdict|classification|category|decision|sentiment"
    r"|intent|choice|class|conclusion)"
)
_STATED = re.compile(
    rf"(?:(?:^|(?<=[.!?] ))[ #*_]{{0,8}}+(?:(?:my|the) )?{_HEADING}[*_]{{0,2}} ?[:=]"
    rf"|\b(?:the|my) {_HEADING} (?:is|would be)\b:?|^####(?= [-$\d]))[ *_]{{0,8}}+\n{{0,2}}([^\n]{{1,400}}+)",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_TAG = re.compile(r"<(answer|final_answer|label|verdict)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,80}+\}){1,200}+)\}")
_CHOICE = re.compile(r"(?:(?i:option|choice) )?\(?([A-J])(?:[):]|\.(?= [A-Z\d][^.]*+\.?$)|\.?$)")
_EXPLANATION = re.compile(r"[.!] |,? (?:because|since|as) | [-–—] ")
_NUMBER = re.compile(r"([-+]?[$€£]?)((?:\d{1,3}(?:,\d{3})++|[1-9]\d*+|0)(?:\.\d++)?)(%?)")
_SENTENCE_WORDS = words_of(
    "am are has have i i'll i'm is it it's me my please that that's the this was we will you you're your"
)


def stated_answer(text: str) -> str | None:
    """What follows the last `Answer:` or the like, where that is the whole of the answer."""
    if tagged := _ANSWER_TAG.findall(text):
        return str(tagged[-1][1].strip()) or None
    if boxed := _BOXED.findall(text):
        return ", ".join(dict.fromkeys(boxed))
    stated = [_EXPLANATION.split(found, maxsplit=1)[0].strip("*_ ") for found in _STATED.findall(text)]
    labels = [found for found in stated if as_label(found)]
    if not labels or _is_record(text):
        return None
    return str(labels[-1])


def _is_record(text: str) -> bool:
    """Whether `Category: billing` is one field among others, such as `Priority: high`."""
    fields = (line.partition(":") for line in text.splitlines())
    names = {name.strip("*#- ").lower() for name, _, value in fields if len(name) < 30 and as_label(value)}
    return len(names - {"confidence", "reason", "reasoning"}) > 1


def as_label(text: str) -> str | None:
    """The label without its case, punctuation and markdown, or None for a longer text."""
    if len(text) > _MAX_CHARACTERS:
        return None
    bare = unicodedata.normalize("NFKC", text).replace("−", "-").strip().lstrip("#> ").removeprefix("- ")
    bare = bare.strip("*_`\"'“”‘’ \n")
    if "\n" in bare or (bare.endswith("?") and " " in bare):
        return None
    if choice := _CHOICE.match(bare.replace("*", "")):
        return choice[1].lower()
    bare = bare.lstrip("([").rstrip("*_`\"'“”‘’ .!,;:)]。")
    if number := _NUMBER.fullmatch(bare):
        digits = number[2].replace(",", "")
        return f"{number[1]}{digits.rstrip('0').rstrip('.') if '.' in digits else digits}{number[3]}"
    words = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])|, ", " ", bare.casefold()).split()
    if len(words) > _MAX_WORDS or (len(words) > 1 and not _SENTENCE_WORDS.isdisjoint(words)):
        return None
    # Scripts without spaces fit a sentence into one word.
    if len(bare) > 8 and any(unicodedata.east_asian_width(letter) == "W" for letter in bare[1:-1]):
        return None
    return " ".join(words) or text.strip() or None
