"""Short answers: a label, a choice or a figure, alone or stated after reasoning."""

import re
import unicodedata

from surefoot.decisions.prose.figures import spelt_number
from surefoot.decisions.prose.lexicon import key_of, lexicon
from surefoot.decisions.values import words_of

_MAX_WORDS = 3
_MAX_CHARACTERS = 60
_ANSWER = r"(?:(?:final|correct|best|right) (?:answer|option|choice)|answer)"
_LABEL = "label|verdict|classification|category|decision|sentiment|intent|choice|class"
_HEADING = rf"(?:{_ANSWER}|(?:final )?(?:{_LABEL}))"
_STATED = re.compile(
    rf"(?:(?:^|(?<=[.!?] ))[ #*_]{{0,8}}+(?:(?:my|the) )?{_HEADING}[*_]{{0,2}} ?[:=]"
    rf"|\b(?:the|my) {_ANSWER} (?:is|would be)\b:?|^####(?= [-$\d]))[ *_]{{0,8}}+\n{{0,2}}([^\n]{{1,400}}+)",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_TAG = re.compile(r"<(answer|final_answer|label|verdict)>(.*?)(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{[^{}]{0,80}+\}){1,200}+)\}")
_CHOICE = re.compile(r"(?:(?i:option|choice) )?\(?([A-J])(?:[):]|\.(?= [A-Z\d][^.]*+\.?$)|\.?$)")
_LAST_LINE = re.compile(r"(?:\*\*)?\(?[A-J]\)?\.?(?:\*\*)?|\*\*[\w.$%-]{1,30}\*\*\.?")
_OPENING = re.compile(
    r"\*{0,2}([^\W\d]{2,20}+)\*{0,2}(?:\.\*{0,2}\s|\ *\n| [-–—] |,? because )(?!\s*+[-*\d#|])"
)
_FIELD = re.compile(r"^[ *#-]{0,8}+([A-Za-z][A-Za-z _]{1,24}+)\**+:\**+ (.{1,400}+)", re.MULTILINE)
_ASIDES = words_of("analysis confidence explanation justification note rationale reason reasoning thought")
_TITLES = words_of("absolutely analysis done error hmm overview plan steps summary update warning")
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
    for found in reversed(list(_STATED.finditer(text))):
        if as_label(label := _EXPLANATION.split(found[1], maxsplit=1)[0].strip("*_ ")):
            return None if _is_record(text, found) else label
    reasoning, _, last = text.rpartition("\n")
    return last.strip() if reasoning and _LAST_LINE.fullmatch(last.strip()) else None


def opening_label(text: str) -> str | None:
    """The one word that a text opens with before giving its reasons, as in "Spam. It has..."."""
    found = _OPENING.match(text)
    word = found[1].lower() if found else ""
    return word if word and word not in _TITLES and key_of(word) not in lexicon().stop_words else None


def _is_record(text: str, stated: re.Match[str]) -> bool:
    """Whether `Category: billing` is one field among others, such as `Priority: high`."""
    concludes = re.search(_ANSWER, stated[0], re.IGNORECASE)
    return any(
        field.start() > stated.end()
        or (field.end() < stated.start() and not concludes and as_label(field[2]))
        for field in _FIELD.finditer(text)
        if field[1].lower() not in _ASIDES
    )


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
    if (spelt := spelt_number(bare)) is not None:
        return str(spelt)
    words = re.sub(r"(?<=[^\W\d])[-_](?=[^\W\d])|, ", " ", bare.casefold()).split()
    if len(words) > _MAX_WORDS or (len(words) > 1 and not _SENTENCE_WORDS.isdisjoint(words)):
        return None
    # Scripts without spaces fit a sentence into one word.
    if len(bare) > 8 and any(unicodedata.east_asian_width(letter) == "W" for letter in bare[1:-1]):
        return None
    return " ".join(words) or text.strip() or None
