"""Whether two texts say the same: the conflict rules first, then the embedder for what they leave open."""

import functools
import re

from surefoot.decisions.prose.conflicts import Passage, conflict, details_conflict, only_change, restates
from surefoot.decisions.prose.labels import as_label, opening_label
from surefoot.decisions.prose.similarity import mean_the_same
from surefoot.decisions.prose.statements import read_statement, sentences
from surefoot.embeddings.embedder import shared_embedder

# Texts that differ over a longer stretch than this are two decisions, with no closer look.
MAX_DIFFERING_CHARACTERS = 8000

_EXPLAINED = re.compile(r"[.!,:;\n]| [-–—(]| (?:because|since)\b")
_DOUBT = re.compile(r"\?|n't\b|\b(?:if|neither|never|no|none|not|nothing|whether)\b", re.IGNORECASE)
_CONCLUSION = re.compile(r"(?:\b(?:is|are|was|be|as|equals|comes to)|[:=]) ")
_ASKING = re.compile(
    r"\b(?:need|require|provide|share|give|send|tell|have|get|confirm|what is|what's)"
    r"(?: me| us)?(?: with| to know)? (?=your |the )([^.?!:]*+)",
    re.IGNORECASE,
)
_PURPOSE = re.compile(r" (?:so|in order|to (?:proceed|continue|help|assist))\b", re.IGNORECASE)
_NEXT_ITEM = re.compile(r",? (?:and|as well as|along with) |, ", re.IGNORECASE)
_QUALIFICATION = re.compile(r" (?:for|to|you|that|which|associated|of (?:the|your))\b", re.IGNORECASE)
_OFFER = re.compile(
    r"(?:\w+[,!] )?i(?: can|'ll| will|'d be \w+ to|'m happy to) (?:\w+ly )?(?:help|assist)\b", re.I
)
_POINTING_BACK = re.compile(r"\b(?:provide|share) (?:me with )?(?:that|them|it|this|these|those)\b", re.I)


class ProseJudge:
    """Compares texts, and remembers what it has read. Make one for each set of replies."""

    def __init__(self, embedder: str) -> None:
        self._embedder = shared_embedder(embedder)
        self._sentences = functools.cache(sentences)
        self._statement = functools.cache(read_statement)

    def same(self, a: str, b: str) -> bool:
        ours, theirs = map(self._sentences, sorted((a, b)))
        if ours == theirs:
            return True
        if sum(map(len, ours + theirs)) > MAX_DIFFERING_CHARACTERS:
            ours, theirs = _without_common_ends(ours, theirs)
            if max(sum(map(len, side)) for side in (ours, theirs)) > MAX_DIFFERING_CHARACTERS:
                return False
        first, second = self._passage(ours), self._passage(theirs)
        openings = opening_label(a), opening_label(b)
        if all(openings) and (openings[0] != openings[1] or not restates(first, second)):
            return openings[0] == openings[1]
        if _ask_for_the_same(first, second):
            return True
        if conflict(first, second):
            return False
        # Shared sentences would drown a difference, and lend their words to the rest.
        rest = self._passage(ours, without=theirs), self._passage(theirs, without=ours)
        if rest[0].terms and rest[1].terms and len(rest[0].terms) < len(first.terms):
            first, second = rest
            if conflict(first, second):
                return False
        return mean_the_same(first, second, self._embedder)

    def opposed(self, a: str, b: str) -> bool:
        """Whether a conflict rule finds the texts at odds: one negates the other, or names another figure."""
        return conflict(self._passage(self._sentences(a)), self._passage(self._sentences(b)))

    def states(self, text: str, label: str) -> bool:
        """Whether a text gives a short answer as its own: "Spam. It has..." or "The total is 42."."""
        wanted = as_label(label)
        if as_label(_EXPLAINED.split(text[:200], maxsplit=1)[0]) == wanted and not re.search(
            r"^\S+, (?:but|and|or)\b|\?", text[:2000]
        ):
            return True
        last = self._sentences(text)[-1:]
        if last and len(last[0]) < 300 and not _DOUBT.search(last[0]):
            *lead, end = _CONCLUSION.split(last[0])
            if lead and wanted in (as_label(end), as_label(lead[0])):
                return True
        if len(text) > 300:
            return False
        ours, theirs = self._passage([label]), self._passage(self._sentences(text))
        return bool(ours.terms) and ours.uses.keys() == theirs.uses.keys() and not conflict(ours, theirs)

    def _passage(self, texts: list[str], without: list[str] | None = None) -> Passage:
        shared = set(without or ())
        statements = [self._statement(text) for text in texts if text not in shared]
        plain = [s for s in statements if not s.courtesy and (s.terms or s.negative or s.verdict)]
        return Passage(plain or statements)


def _ask_for_the_same(a: Passage, b: Passage) -> bool:
    """Where replies only ask the user for something, what they ask for is the decision, and why is not."""
    wanted = _requested(a)
    return bool(wanted) and wanted == _requested(b) and not only_change(a, b) and not details_conflict(a, b)


def _requested(passage: Passage) -> set[frozenset[str]]:
    """The terms of each thing asked for. Empty if the passage does anything besides asking."""
    items = set()
    for statement in passage.statements:
        if statement.negative or statement.verdict:
            return set()
        if statement.asks and (asking := _ASKING.search(statement.text)):
            listed = _PURPOSE.split(re.sub(r" ?\([^()]*+\)", "", asking[1]))[0]
            for item in _NEXT_ITEM.split(listed):
                terms = read_statement("the " + _QUALIFICATION.split(item)[0]).terms
                items.add(frozenset(term.key for term in terms))
        elif not (_OFFER.match(statement.text) or _POINTING_BACK.search(statement.text)):
            return set()
    return items - {frozenset()}


def _without_common_ends(a: list[str], b: list[str]) -> tuple[list[str], list[str]]:
    for _ in ("start", "end"):
        pairs = enumerate(zip(a, b, strict=False))
        shared = next((place for place, (x, y) in pairs if x != y), min(len(a), len(b)))
        a, b = a[shared:][::-1], b[shared:][::-1]
    return a, b
