"""Whether two texts say the same: guards first, then the embedder for what they leave open."""

from __future__ import annotations

import functools
import re
from typing import TYPE_CHECKING

from surefoot.decisions.prose.alignment import mean_the_same
from surefoot.decisions.prose.guards import Passage, conflict, details_conflict, only_change, restates
from surefoot.decisions.prose.labels import as_label, opening_label
from surefoot.decisions.prose.requests import requested
from surefoot.decisions.prose.statements import read_statement, sentences
from surefoot.embeddings.embedder import shared_embedder

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

# Texts that differ over a longer stretch than this are two decisions, with no closer look.
MAX_DIFFERING_CHARACTERS = 8000

_EXPLAINED = re.compile(r"[.!,:;\n]| [-–—(]| (?:because|since)\b")
_DOUBT = re.compile(r"\?|n't\b|\b(?:if|neither|never|no|none|not|nothing|whether)\b", re.IGNORECASE)
_CONCLUSION = re.compile(r"(?:\b(?:is|are|was|be|as|equals|comes to)|[:=]) ")


class ProseJudge:
    """Compares texts, and remembers what it has read. Make one for each set of replies."""

    def __init__(self, embedder: str) -> None:
        self._embedder = embedder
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
        return mean_the_same(first, second, self._embed)

    def opposed(self, a: str, b: str) -> bool:
        """Whether a guard finds the texts at odds: one negates the other, or names another figure."""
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
        ours, theirs = self._passage([label]), self._passage(self._sentences(text[:300]))
        return len(text) <= 300 and bool(ours.terms) and self._same_terms(ours, theirs)

    def _same_terms(self, a: Passage, b: Passage) -> bool:
        return a.uses.keys() == b.uses.keys() and not conflict(a, b)

    def _passage(self, texts: list[str], without: list[str] | None = None) -> Passage:
        shared = set(without or ())
        statements = [self._statement(text) for text in texts if text not in shared]
        plain = [s for s in statements if not s.courtesy and (s.terms or s.negative or s.verdict)]
        return Passage(plain or statements)

    def _embed(self, texts: list[str]) -> Vectors:
        return shared_embedder(self._embedder).embed(texts)


def _ask_for_the_same(a: Passage, b: Passage) -> bool:
    wanted = requested(a)
    return bool(wanted) and wanted == requested(b) and not only_change(a, b) and not details_conflict(a, b)


def _without_common_ends(a: list[str], b: list[str]) -> tuple[list[str], list[str]]:
    for _ in ("start", "end"):
        pairs = enumerate(zip(a, b, strict=False))
        shared = next((place for place, (x, y) in pairs if x != y), min(len(a), len(b)))
        a, b = a[shared:][::-1], b[shared:][::-1]
    return a, b
