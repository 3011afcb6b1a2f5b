"""Whether two messages of an agent with tools conflict in a fact or a verdict. Uses no model.

What such an agent does is in its calls, so here texts are the same until a rule finds them at odds.
"""

import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from surefoot.decisions.prose.conflicts import Passage, only_change, reversed_roles
from surefoot.decisions.prose.figures import tokens
from surefoot.decisions.prose.labels import as_label
from surefoot.decisions.prose.lexicon import key_of, lexicon
from surefoot.decisions.prose.statements import Statement, Term, read_statement, sentences
from surefoot.decisions.prose.verdicts import Stance, stance_of, verdicts_conflict

# Of a longer message, only the two ends are read.
MAX_CHARACTERS = 16_000
_MAX_CONVERSATION = 200_000
_CURRENCIES = ("usd", "eur", "gbp", "yen")
_BOUNDS = ("more than", "less than", "at least", "at most")
_DATE = re.compile(r"\d\d?/\d\d?")
_TIME = re.compile(r"\d\d?:\d\d(?::\d\d)?")
_NUMBER = re.compile(r"-?\d++(?:\.\d++)?")
_LONGEST_COUNT = 3  # digits. A longer number with no unit is an id


class Figure(NamedTuple):
    value: str
    kind: str  # money, date, time, id or count
    unit: str  # the thing counted, or the sort of id
    near: frozenset[tuple[str, str]]  # the terms around it, each with its side


class Message(NamedTuple):
    passage: Passage
    figures: list[Figure]
    stance: Stance
    is_label: bool


class MessageJudge:
    """Compares messages, and remembers what it has read. `conversation` gives the text that they answer."""

    def __init__(self, conversation: Callable[[], str] = str) -> None:
        self._conversation = conversation
        self._read = functools.cache(_read)

    def same(self, a: str, b: str) -> bool:
        if a == b:
            return True
        ours, theirs = self._read(a), self._read(b)
        return not (
            verdicts_conflict(ours.stance, theirs.stance)
            or self._figure_replaced(ours, theirs)
            or _term_replaced(ours.passage, theirs.passage)
            or _negated(ours, theirs)
            or _negated(theirs, ours)
            or reversed_roles(ours.passage, theirs.passage)
            or (ours.is_label and theirs.is_label and _other_label(ours.passage, theirs.passage))
        )

    def differ_in_one_term(self, a: str, b: str) -> bool:
        ours, theirs = self._read(a).passage.uses.keys(), self._read(b).passage.uses.keys()
        return len(ours - theirs) == len(theirs - ours) == 1

    def refuses(self, text: str) -> bool:
        return self._read(text).stance.refuses

    def _figure_replaced(self, a: Message, b: Message) -> bool:
        ours, theirs = _unshared(a, b), _unshared(b, a)
        pairs = (
            pair for unit in ours.keys() & theirs for pair in itertools.product(ours[unit], theirs[unit])
        )
        return any(not self._are_two_facts(x, y) for x, y in pairs)

    def _are_two_facts(self, x: Figure, y: Figure) -> bool:
        """A policy's 30 days and an order's 45 are both true, and a message may cite either."""
        if _series(x.value) == _series(y.value) if x.kind == "id" else x.near & y.near:
            return False
        cited = x.value in self._given, y.value in self._given
        return any(cited) if x.kind == "count" else all(cited)

    @functools.cached_property
    def _given(self) -> set[str]:
        text = _ends(self._conversation(), _MAX_CONVERSATION)
        return {value for kind, value in tokens(text) if kind == "figure"}


def _series(identifier: str) -> str | None:
    """The letters that tell an order's number from a refund's."""
    found = re.fullmatch(r"([a-z]++)[-_]?\d++", identifier)
    return found[1] if found else None


def _ends(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}\n{text[-length // 2 :]}"


def _read(text: str) -> Message:
    statements = [read_statement(sentence) for sentence in sentences(_ends(text, MAX_CHARACTERS))]
    passage = Passage([statement for statement in statements if not statement.courtesy])
    figures = [figure for statement in passage.statements for figure in _figures(statement)]
    return Message(passage, figures, stance_of(passage.statements), as_label(text) is not None)


def _figures(statement: Statement) -> Iterator[Figure]:
    terms = statement.terms
    for place, term in enumerate(terms):
        if term.kind == "figure":
            before = [each.key for each in terms[max(place - 2, 0) : place]]
            after = [each.key for each in terms[place + 1 : place + 4] if each.clause == term.clause]
            kind, unit = _kind(term.key, before, after)
            bound = "".join(key for key in before[-1:] if key in map(key_of, _BOUNDS))
            around = [*(("before", key) for key in before), *(("after", key) for key in after)]
            near = frozenset((side, key) for side, key in around if key not in (unit, *_CURRENCIES))
            yield Figure(term.key, kind, unit + bound, near)


def _kind(value: str, before: list[str], after: list[str]) -> tuple[str, str]:
    if _DATE.fullmatch(value):
        return "date", ""
    if _TIME.fullmatch(value):
        return "time", ""
    if not _NUMBER.fullmatch(value):
        return "id", "address" if "@" in value else "path" if "/" in value else ""
    if any(key in _CURRENCIES for key in after[:1]) or re.search(r"\.\d\d$", value):
        return "money", ""
    if len(value) > _LONGEST_COUNT and value.isdigit():
        return "id", ""
    unit = next((key for key in after if not _NUMBER.fullmatch(key)), "")  # past the end of a range
    return "count", unit.removeprefix(key_of("business") + " ")


def _unshared(a: Message, b: Message) -> dict[tuple[str, str], list[Figure]]:
    """The figures that b lacks, by what they measure. Those that a also agrees with b on are additions."""
    known = b.passage.uses.keys() | b.passage.hints
    found = defaultdict(list)
    for figure in dict.fromkeys(a.figures):
        if figure.value not in known:
            found[figure.kind, figure.unit].append(figure)
    return found


def _term_replaced(a: Passage, b: Passage) -> bool:
    """Another name, or another of some alternatives, in the same place."""
    ours, theirs = _places(a, b), _places(b, a)
    return any(
        _are_alternatives(x, y) for place in ours.keys() & theirs for x in ours[place] for y in theirs[place]
    )


def _places(a: Passage, b: Passage) -> dict[tuple[str, str, str], list[Term]]:
    """The terms that b lacks, by the words on both sides, and by each neighbouring term of their clause."""
    found = defaultdict(list)
    for statement in a.statements:
        own = {term.word.lower(): term for term in statement.terms if term.key not in b.uses}
        words = ["", *statement.words, ""]
        for before, word, after in zip(words, words[1:], words[2:], strict=False):
            if word in own:
                found["between", before, after].append(own[word])
        # One neighbour does not tell which sense a vague word has: "left it" and "the right one".
        for x, y in itertools.pairwise(statement.terms):
            if x.clause == y.clause and y.key not in b.uses and not y.vague:
                found["after", x.key, y.preposition].append(y)
            if x.clause == y.clause and x.key not in b.uses and not x.vague:
                found["before", y.key, ""].append(x)
        if len(statement.terms) == len(own) == 1:
            found["alone", "", ""] += own.values()
    return found


def _are_alternatives(x: Term, y: Term) -> bool:
    words = lexicon()
    if x.kind == y.kind == "figure":
        return False
    if {x.key, y.key} & words.loose:
        return False
    return x.kind == y.kind == "name" or any(x.key in group and y.key in group for group in words.contrasts)


def _negated(a: Message, b: Message) -> bool:
    """Whether a denies what b, which denies nothing, plainly states."""
    if b.stance.refuses or any(statement.negative for statement in b.stance.claims):
        return False
    stated = {term.key for statement in b.stance.claims for term in statement.terms}
    denied = {term.key for statement in a.stance.claims for term in statement.terms if term.negated}
    return any(all(term.negated for term in a.passage.uses[key]) for key in denied & stated)


def _other_label(a: Passage, b: Passage) -> bool:
    """True for "Spam" against "Ham", but not for "Done!" against "Take care!"."""

    def own(x: Passage, y: Passage) -> set[str]:
        return x.uses.keys() - y.uses.keys() - lexicon().pleasantries

    return bool(own(a, b) and own(b, a)) and (only_change(a, b) is not None or not a.uses.keys() & b.uses)
