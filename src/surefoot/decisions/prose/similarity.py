"""Whether the words that two passages do not share are a rewording or a change. Uses the embedder."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from surefoot.decisions.prose.conflicts import Passage, only_change
from surefoot.decisions.prose.lexicon import root
from surefoot.decisions.prose.statements import Term
from surefoot.embeddings.embedder import Embedder

_PIECE_CHARACTERS = 600  # well inside the embedder's 256 tokens
# Passages with more unshared words than this differ, with no closer look.
_MAX_UNSHARED = 60

# Least cosine similarities, set for the default embedder.
_SYNONYM = 0.55  # two words, as synonyms...
_SYNONYM_IN_PLACE = 0.85  # ...and a phrase with the one, against the same phrase with the other
_VAGUE_SWAP = 0.8  # sentences in which a vague word stands for a stop word
_NEAR_COPY = 0.92  # passages so close that a vague word may stand for a specific one
_REWORDED = 0.83  # passages that each have specific words which the other lacks
_ELABORATED = 0.72  # passages of which only one has such words
_REFRAMED = 0.6  # passages that differ in vague words alone
_COVERED = 0.45  # a sentence of mostly new words, against the nearest in the other passage
_TERMS_MARGIN = 0.05  # bare terms score about this much higher than their sentences


def mean_the_same(a: Passage, b: Passage, embedder: Embedder) -> bool:
    ours, theirs = _unshared(a, b), _unshared(b, a)
    if not ours and not theirs and a.terms:
        return True
    if not a.statements or not b.statements:
        return all(statement.courtesy for statement in a.statements + b.statements)
    if max(len(ours), len(theirs)) > _MAX_UNSHARED or _lists_more(a, ours) or _lists_more(b, theirs):
        return False
    if change := only_change(a, b):
        if _specific(ours + theirs):
            return _synonyms(a, [change], embedder)[0]
        return _similarity(a, b, embedder) >= (_NEAR_COPY if ours and theirs else _VAGUE_SWAP)
    ours, theirs = _without_synonyms(a, ours, theirs, embedder)
    if _adds_item(a, ours) or _adds_item(b, theirs) or len(_specific(ours)) == len(_specific(theirs)) == 1:
        return False
    similarity = max(_similarity(a, b, embedder), _similarity_of_terms(a, b, embedder) - _TERMS_MARGIN)
    our_slots, their_slots = _slots(a, ours), _slots(b, theirs)
    # Where new words stand in the same place, count the passages in which they are specific.
    replaced = max(
        (our_slots[at] + their_slots[at] for at in our_slots.keys() & their_slots.keys()), default=0
    )
    ours, theirs = _specific(ours), _specific(theirs)
    least = _NEAR_COPY if replaced else (_REFRAMED, _ELABORATED, _REWORDED)[bool(ours) + bool(theirs)]
    if replaced == 2 or similarity < least:
        return False
    return _covered(a, ours, b, embedder) and _covered(b, theirs, a, embedder)


def _unshared(a: Passage, b: Passage) -> list[Term]:
    return [terms[0] for key, terms in a.uses.items() if key not in b.uses and terms[0].kind != "figure"]


def _specific(terms: list[Term]) -> list[Term]:
    return [term for term in terms if not term.vague]


def _synonyms(passage: Passage, pairs: list[tuple[str, str]], embedder: Embedder) -> list[bool]:
    """For each pair, whether its second word can stand for its first in the passage.

    Alone, "red" is as near to "blue" as "taxi" is to "cab", and a long sentence hides any one word.
    A short phrase with each of them in turn tells more.
    """

    def phrases(word: str, other: str) -> list[str]:
        words = next((s.words for s in passage.statements if word in s.words), [word])
        place = words.index(word)
        before, after = words[max(place - 2, 0) : place], words[place + 1 : place + 3]
        return [" ".join([*before, middle, *after]) for middle in (word, other)]

    def similar(texts: Iterable[Sequence[str]], least: float) -> list[bool]:
        vectors = embedder.embed([text for pair in texts for text in pair])
        return [bool(x @ y >= least) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]

    near = list(itertools.compress(pairs, similar(pairs, _SYNONYM)))
    found = set(itertools.compress(near, similar(itertools.starmap(phrases, near), _SYNONYM_IN_PLACE)))
    return [pair in found or root(pair[0]) == root(pair[1]) for pair in pairs]


def _without_synonyms(
    a: Passage, ours: list[Term], theirs: list[Term], embedder: Embedder
) -> tuple[list[Term], list[Term]]:
    if not ours or not theirs:
        return ours, theirs
    vectors = embedder.embed([term.word.lower() for term in ours + theirs])
    nearest = (vectors[: len(ours)] @ vectors[len(ours) :].T).argmax(axis=1)
    pairs = [(x, theirs[place]) for x, place in zip(ours, nearest, strict=True)]
    found = _synonyms(a, [(x.word.lower(), y.word.lower()) for x, y in pairs], embedder)
    matched = {term.key for pair in itertools.compress(pairs, found) for term in pair}
    return [t for t in ours if t.key not in matched], [t for t in theirs if t.key not in matched]


def _similarity(a: Passage, b: Passage, embedder: Embedder) -> float:
    def vector(passage: Passage) -> Any:
        text = " ".join(statement.text for statement in passage.statements)
        count = len(text) // _PIECE_CHARACTERS + 1
        pieces = [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]
        return embedder.embed(pieces).sum(axis=0)

    first, second = vector(a), vector(b)
    return float(first @ second / ((first @ first) * (second @ second)) ** 0.5)


def _similarity_of_terms(a: Passage, b: Passage, embedder: Embedder) -> float:
    """With stop words gone and one word for each concept, since framing sways a short text's vector."""
    uses = b.uses | a.uses
    texts = [" ".join(uses[key][0].word for key in side.uses) for side in (a, b)]
    if not all(0 < len(text) <= _PIECE_CHARACTERS for text in texts):
        return 0.0
    first, second = embedder.embed(texts)
    return float(first @ second)


def _covered(a: Passage, unmatched: list[Term], b: Passage, embedder: Embedder) -> bool:
    """Whether each of a's sentences that is mostly new has a counterpart in b."""
    keys = {term.key for term in unmatched}
    new = [s.text for s in a.statements if 2 * sum(t.key in keys for t in s.terms) >= max(len(s.terms), 2)]
    if not new or len(a.statements) == 1:
        return True
    if {s.text for s in b.statements} <= {s.text for s in a.statements}:
        return False
    close = embedder.embed(new) @ embedder.embed([statement.text for statement in b.statements]).T
    return bool(close.max(axis=1).min() >= _COVERED)


def _slots(passage: Passage, unmatched: list[Term]) -> dict[tuple[str, str], bool]:
    """The terms on either side of each run of unmatched ones, and whether the run is more than vague."""
    specific, slots = {term.key: not term.vague for term in unmatched}, {}
    for statement in passage.statements:
        before, run = "", []
        for key in [*(term.key for term in statement.terms), ""]:
            if key in specific:
                run.append(specific[key])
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
            sides = (left[-2:], right[:2]) if right[0].conjunction in ("and", "or") else ()
            if any(all(t.key in keys for t in side) and not all(t.vague for t in side) for side in sides):
                return True
    return False


def _lists_more(a: Passage, unshared: list[Term]) -> bool:
    """Whether a has "user id and order id" where the other text lacks "user" or "order"."""
    keys = {term.key for term in unshared}
    return any(
        y.conjunction in ("and", "or") and x.key == z.key and (w.key in keys) != (y.key in keys)
        for w, x, y, z in zip(a.terms, a.terms[1:], a.terms[2:], a.terms[3:], strict=False)
    )
