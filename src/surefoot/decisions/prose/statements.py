"""A text as a list of statements: its sentences, reduced to the terms that carry meaning."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from surefoot.decisions.prose.figures import Token, tokens
from surefoot.decisions.prose.lexicon import MAX_PHRASE_WORDS, key_of, lexicon, stem
from surefoot.decisions.values import words_of

_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<![A-Z]\.)(?<!\b[DM][rs]\.)(?<!Mrs\.) (?=[^a-z\d])|(?<=[.!?])(?<=[A-Z]{2}.) |\n|(?<=。)"
)
_LIST_MARK = re.compile(r"^ ?(?:\d\d?[.)]|[-*•#>]++) ")
_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"[*`]|(?<!\w)__|__(?!\w)|\b(?:e\.g|i\.e)\.", ""),
        (r"\bcan't|\bcannot\b", "can not"),
        (r"\bwon't", "will not"),
        (r"n't\b", " not"),
        (r"'ll\b", " will"),
        (r"'ve\b", " have"),
        (r"'(?:s|d|m|re)\b", ""),
        (
            r"\b(?:no problem|no worries|not only|or not|if you do not mind|(?:good|great) news)\b",
            "",
        ),
        (r"\b(?:two|2) times\b", "twice"),
        (r"\bbefore (?=(?:i|we) (?:can )?(?:proceed|continue|help|assist|go|do)\b)", ""),
        (r"\bno longer\b", "not"),
        (r"\b(?:rather than|instead of)\b", ", not"),
    )
]
_COURTESIES = (
    r"(?:is there |do you need |can i help .{0,12})anything else",
    r"(?:if|should) you (?:have|need) (?:any|further|more|additional|other|help)",
    r"(?:please |just )?let (?:me|us) know if (?:you (?:have|need)|there|i can)",
    r"(?:please )?(?:feel free|do not hesitate)",
    r"(?:i )?hope (?:this|that)|have an? \w+ (?:day|trip|flight|one)|safe travels",
    r"thank(?:s| you)(?: so much| very much)? for [^,]*$",
    r"(?:i |my |our )?(?:apologi[sz]e|apologies|(?:am )?sorry) (?:for|about|to hear) [^,]*$",
    r"(?:of course|absolutely|best regards)\W*$",
)
_COURTESY = re.compile("|".join(_COURTESIES), re.IGNORECASE)
_REQUEST = re.compile(
    r"\?[^\w?]*$|\b(?:please|kindly) (?!note|be |hold|wait|allow)|\blet (?:me|us) know\b"
    r"|\b(?:i|we) (?:\w+ ){0,2}(?:need|require) (?:your|you to|the|to know)\b"
    r"|^(?:tell|give|send) (?:me|us)\b",
    re.IGNORECASE,
)
_CLAUSE_WORDS = words_of("and or but because since so that which who if unless although though while however")
_PREPOSITIONS = {"into": "to", "towards": "to"} | {word: word for word in ("from", "to", "than", "by", "for")}
_PLANNED = words_of("will shall going can could would should")
_DONE = words_of("have has was were")
_STATES = words_of("up down off")
_BEING = words_of("is are was were been now still currently back")
_BOUNDS = {"over": "more than", "under": "less than"}


@dataclass(slots=True)
class Term:
    key: str  # a figure's one spelling, or a word's concept
    word: str
    kind: Literal["figure", "name", "word"]
    inverted: bool = False  # the word is itself a negation of its concept: denied, unpaid
    vague: bool = False
    clause: int = 0
    preposition: str = ""  # that governs it
    conjunction: str = ""  # "and", "or" or "," if it opens a clause joined so
    tense: str = ""  # "planned" or "done", for the word after an auxiliary
    negated: bool = False
    in_negative_clause: bool = False


@dataclass(slots=True)
class Statement:
    text: str
    words: list[str] = field(default_factory=list)  # all of them, in lower case
    terms: list[Term] = field(default_factory=list)
    hints: set[str] = field(default_factory=set)
    asks: bool = False
    negative: bool = False
    courtesy: bool = False
    verdict: str = ""  # an opening "yes" or "no"


def sentences(text: str) -> list[str]:
    plain = unicodedata.normalize("NFKC", text).replace("’", "'")
    lines = (_LIST_MARK.sub("", " ".join(line.split())) for line in plain.splitlines())
    return [sentence for line in lines for sentence in _SENTENCE_END.split(line) if sentence]


def read_statement(sentence: str) -> Statement:
    statement = Statement(sentence)
    for pattern, replacement in _REWRITES:
        sentence = pattern.sub(replacement, sentence)
    sentence = sentence.lstrip(" ,.!")
    if opening := re.match(r"(yes|no)(?:[,.!:;]| [-–—]|$)", sentence, re.IGNORECASE):
        statement.verdict, sentence = opening[1].lower(), sentence[opening.end() :]
    found = list(_phrases(list(tokens(sentence))))
    statement.words = [text.lower() for kind, text in found if kind != "mark"]
    _read_terms(statement, found)
    statement.asks = bool(_REQUEST.search(sentence))
    has_figure = any(term.kind == "figure" for term in statement.terms)
    statement.courtesy = not has_figure and len(statement.terms) < 8 and bool(_COURTESY.match(sentence))
    return statement


def _phrases(found: list[Token]) -> Iterator[Token]:
    """The tokens, with each phrase that the lexicon knows joined into one."""
    stems = [stem(text.lower()) if kind == "word" else "" for kind, text in found]
    place = 0
    while place < len(found):
        sizes = range(min(MAX_PHRASE_WORDS, len(found) - place), 1, -1)
        size = next((n for n in sizes if lexicon().knows(" ".join(stems[place : place + n]))), 1)
        yield found[place][0], " ".join(text for _, text in found[place : place + size])
        place += size


def _read_terms(statement: Statement, found: list[Token]) -> None:
    words, terms = lexicon(), statement.terms
    clause, preposition, conjunction, tense = 0, "", "", ""
    negating = False
    negative_clauses = set()
    for place, (kind, text) in enumerate([*found, ("mark", "")]):
        lower = text.lower()
        if kind == "hint":
            statement.hints.add(text)
        elif kind == "mark" or lower in _CLAUSE_WORDS:
            # "A refund is not possible": with nothing after it, a negation falls on what came before.
            if negating and terms and terms[-1].clause == clause:
                terms[-1].negated = not terms[-1].negated
            clause, negating, tense = clause + 1, False, ""
            conjunction = lower if lower in ("and", "or", ",") else ""
            preposition = preposition if lower in ("and", "or") else ""
        elif lower in words.negators:
            negating = not negating
            negative_clauses.add(clause)
        elif term := _term(found, place):
            if term.inverted:
                negative_clauses.add(clause)
            term.clause, term.negated = clause, term.inverted != negating
            term.preposition, term.conjunction, term.tense = preposition, conjunction, tense
            terms.append(term)
            negating, preposition, conjunction, tense = False, "", "", ""
        else:
            preposition = _PREPOSITIONS.get(lower, preposition)
            tense = "planned" if lower in _PLANNED else tense or ("done" if lower in _DONE else "")
    statement.negative = bool(negative_clauses)
    for term in terms:
        term.in_negative_clause = term.clause in negative_clauses


def _term(found: list[Token], place: int) -> Term | None:
    """None for a stop word."""
    kind, text = found[place]
    if kind == "figure":
        return Term(text, text, "figure")
    words, lower = lexicon(), text.lower()
    following = found[place + 1][0] if place + 1 < len(found) else "mark"
    if lower in _BOUNDS and following == "figure":
        lower = _BOUNDS[lower]
    key = key_of(lower)
    if lower in ("on", "off") and following == "mark":
        return Term(words.concept(key_of("enable"))[0], lower, "word", inverted=lower == "off")
    if lower in _STATES and place and found[place - 1][1].lower() in _BEING and following != "figure":
        return Term(lower, lower, "word")
    if _is_name(text, place) and (key not in words.stop_words or len(text) == 1 or text in ("May", "US")):
        concept, inverted = words.concepts.get(key, (key, False))
        return Term(concept if len(text) > 1 else text, text, "name", inverted=inverted)
    if key in words.stop_words:
        return None
    concept, inverted = words.concept(key)
    return Term(concept, lower, "word", inverted=inverted, vague=key in words.vague)


def _is_name(word: str, place: int) -> bool:
    if " " in word or word == "I":
        return False
    return word[0].isupper() and (place > 0 or (len(word) > 1 and word.isupper()))
