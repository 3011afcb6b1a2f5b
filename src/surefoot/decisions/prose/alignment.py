"""Whether the words that two passages do not share are a rewording or a change. Uses the embedder."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from surefoot.decisions.prose.guards import Passage, only_change
from surefoot.decisions.prose.lexicon import root
from surefoot.decisions.prose.statements import Term

if TYPE_CHECKING:
    from surefoot.embeddings.embedder import Vectors

    Embed = Callable[[list[str]], Vectors]

_PIECE_CHARACTERS = 600  # well inside the embedder's 256 tokens
# Passages with more unshared words than this differ, with no closer look.
_MAX_UNSHARED = 60

# Least cosine similarities, set for the default embedder.
_SYNONYM = 0.55  # two words, as synonyms...
_SYNONYM_IN_PLACE = 0.85  # ...and a phrase with the one, against the same phrase with the other
_VAGUE_SWAP = 0.8  # sentences in which a vague word stands for a light one
_NEAR_COPY = 0.92  # passages so close that a vague word may stand for a telling one
_REWORDED = 0.83  # passages that each have telling words which the other lacks
_ELABORATED = 0.72  # passages of which only one has such words
_REFRAMED = 0.6  # passages that differ in vague words alone
_COVERED = 0.45  # a sentence of mostly new words, against the nearest in the other passage
_TERMS_MARGIN = 0.05  # bare terms score about this much higher than their sentences


def mean_the_same(a: Passage, b: Passage, embed: Embed) -> bool:
    ours, theirs = _unshared(a, b), _unshared(b, a)
    if not ours and not theirs and a.terms:
        return True
    if not a.statements or not b.statements:
        return all(statement.courtesy for statement in a.statements + b.statements)
    if max(len(ours), len(theirs)) > _MAX_UNSHARED or _lists_more(a, ours) or _lists_more(b, theirs):
        return False
    if change := only_change(a, b):
        if _telling(ours + theirs):
            return _synonyms(a, [change], embed)[0]
        return _similarity(a, b, embed) >= (_NEAR_COPY if ours and theirs else _VAGUE_SWAP)
    ours, theirs = _without_synonyms(a, ours, theirs, embed)
    if _adds_item(a, ours) or _adds_item(b, theirs) or len(_telling(ours)) == len(_telling(theirs)) == 1:
        return False
    similarity = max(_similarity(a, b, embed), _similarity_of_terms(a, b, embed) - _TERMS_MARGIN)
    our_slots, their_slots = _slots(a, ours), _slots(b, theirs)
    # Where new words stand in the same place, count the sides on which they are telling.
    replaced = max(
        (our_slots[at] + their_slots[at] for at in our_slots.keys() & their_slots.keys()), default=0
    )
    ours, theirs = _telling(ours), _telling(theirs)
    least = _NEAR_COPY if replaced else (_REFRAMED, _ELABORATED, _REWORDED)[bool(ours) + bool(theirs)]
    if replaced == 2 or similarity < least:
        return False
    return _covered(a, ours, b, embed) and _covered(b, theirs, a, embed)


def _unshared(a: Passage, b: Passage) -> list[Term]:
    return [terms[0] for key, terms in a.uses.items() if key not in b.uses and terms[0].kind != "figure"]


def _telling(terms: list[Term]) -> list[Term]:
    return [term for term in terms if not term.weak]


def _synonyms(passage: Passage, pairs: list[tuple[str, str]], embed: Embed) -> list[bool]:
    """For each pair, whether its second word can stand for its first in the passage.

    Alone, "red" is as near to "blue" as "taxi" is to "cab", and a long sentence hides any one word.
    A short phrase with each of them in turn tells more.
    """

    def phrases(word: str, other: str) -> list[str]:
        words = next((s.words for s in passage.statements if word in s.words), [word])
        place = words.index(word)
        before, after = words[max(place - 2, 0) : place], words[place + 1 : place + 3]
        return [" ".join([*before, middle, *after]) for middle in (word, other)]

    def reach(texts: list[str], least: float) -> list[bool]:
        if not texts:
            return []
        vectors = embed(texts)
        return [bool(x @ y >= least) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]

    near = list(itertools.compress(pairs, reach([word for pair in pairs for word in pair], _SYNONYM)))
    fitting = reach([text for pair in near for text in phrases(*pair)], _SYNONYM_IN_PLACE)
    found = set(itertools.compress(near, fitting))
    return [pair in found or root(pair[0]) == root(pair[1]) for pair in pairs]


def _without_synonyms(
    a: Passage, ours: list[Term], theirs: list[Term], embed: Embed
) -> tuple[list[Term], list[Term]]:
    if not ours or not theirs:
        return ours, theirs
    vectors = embed([term.word.lower() for term in ours + theirs])
    nearest = (vectors[: len(ours)] @ vectors[len(ours) :].T).argmax(axis=1)
    pairs = [(x, theirs[place]) for x, place in zip(ours, nearest, strict=True)]
    found = _synonyms(a, [(x.word.lower(), y.word.lower()) for x, y in pairs], embed)
    matched = {term.key for pair in itertools.compress(pairs, found) for term in pair}
    return [t for t in ours if t.key not in matched], [t for t in theirs if t.key not in matched]


def _similarity(a: Passage, b: Passage, embed: Embed) -> float:
    def meaning(passage: Passage) -> Vectors:
        text = " ".join(statement.text for statement in passage.statements)
        count = len(text) // _PIECE_CHARACTERS + 1
        pieces = [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]
        total: Vectors = embed(pieces).sum(axis=0)
        return total

    first, second = meaning(a), meaning(b)
    return float(first @ second / ((first @ first) * (second @ second)) ** 0.5)


def _similarity_of_terms(a: Passage, b: Passage, embed: Embed) -> float:
    """With light words gone and one word for each idea, since framing sways a short text's vector."""
    uses = b.uses | a.uses
    texts = [" ".join(uses[key][0].word for key in side.uses) for side in (a, b)]
    if not all(0 < len(text) <= _PIECE_CHARACTERS for text in texts):
        return 0.0
    first, second = embed(texts)
    return float(first @ second)


def _covered(a: Passage, unmatched: list[Term], b: Passage, embed: Embed) -> bool:
    """Whether each of a's sentences that is mostly new has a counterpart in b."""
    keys = {term.key for term in unmatched}
    new = [s.text for s in a.statements if 2 * sum(t.key in keys for t in s.terms) >= max(len(s.terms), 2)]
    if not new or len(a.statements) == 1:
        return True
    if {s.text for s in b.statements} <= {s.text for s in a.statements}:
        return False
    close = embed(new) @ embed([statement.text for statement in b.statements]).T
    return bool(close.max(axis=1).min() >= _COVERED)


def _slots(passage: Passage, unmatched: list[Term]) -> dict[tuple[str, str], bool]:
    """The terms on either side of each run of unmatched ones, and whether the run is more than vague."""
    telling, slots = {term.key: not term.weak for term in unmatched}, {}
    for statement in passage.statements:
        before, run = "", []
        for key in [*(term.key for term in statement.terms), ""]:
            if key in telling:
                run.append(telling[key])
                continue
            if run and (before or key):
                slots[before, key] = any(run)
            before, run = key, []
    return slots


def _adds_item(a: Passage, unmatched: list[Term]) -> bool:
    """Whether one side of an "and" or an "or" is new: a further request, act or option."""
    keys = {term.key for term in unmatched}
    for statement in a.statements:
        clauses = [list(terms) for _, terms in itertools.groupby(statement.terms, lambda term: term.clause)]
        for left, right in itertools.pairwise(clauses):
            sides = (left[-2:], right[:2]) if right[0].link in ("and", "or") else ()
            if any(all(t.key in keys for t in side) and not all(t.weak for t in side) for side in sides):
                return True
    return False


def _lists_more(a: Passage, unshared: list[Term]) -> bool:
    """Whether a has "user id and order id" where the other text lacks "user" or "order"."""
    keys = {term.key for term in unshared}
    return any(
        y.link in ("and", "or") and x.key == z.key and (w.key in keys) != (y.key in keys)
        for w, x, y, z in zip(a.terms, a.terms[1:], a.terms[2:], a.terms[3:], strict=False)
    )
