"""Differences between two texts that embeddings blur. Each rule alone makes them two decisions."""

import itertools
from collections import Counter, defaultdict

from surefoot.decisions.prose.lexicon import lexicon, stem
from surefoot.decisions.prose.statements import Statement, Term

# Looking for two figures that changed places is quadratic in those whose neighbours changed.
_MAX_MOVED = 60
_OBLIGING = {"must", "required", "mandatory"}
_PERMITTING = {"may", "optional"}
_REVERSING = ("anti", "de", "dis", "il", "im", "in", "ir", "mis", "non", "over", "under")


class Passage:
    """Some statements, indexed for the rules."""

    def __init__(self, statements: list[Statement]) -> None:
        self.statements = statements
        self.terms = [term for statement in statements for term in statement.terms]
        self.words = [word for statement in statements for word in statement.words]
        self.uses: dict[str, list[Term]] = {}
        for term in self.terms:
            self.uses.setdefault(term.key, []).append(term)
        self.hints = {hint for statement in statements for hint in statement.hints}
        self.verdicts = {statement.verdict for statement in statements} - {""}

    def keys(self, kind: str) -> set[str]:
        return {term.key for term in self.terms if term.kind == kind}


def only_change(a: Passage, b: Passage) -> tuple[str, str] | None:
    """The two words, if the passages are the same but for one."""
    changes = [(x, y) for x, y in zip(a.words, b.words, strict=False) if x != y]
    return changes[0] if len(a.words) == len(b.words) and len(changes) == 1 else None


def restates(a: Passage, b: Passage) -> bool:
    """Whether two passages have so much in common that what differs is a detail, not another reason."""
    figures = a.keys("figure"), b.keys("figure")
    shared = len(a.uses.keys() & b.uses.keys()) - 1  # but for the label that both open with
    return all(figures) or 2 * shared >= min(len(a.uses), len(b.uses)) - 1


def _figure_missing(a: Passage, b: Passage) -> bool:
    return bool(a.keys("figure") - b.keys("figure") - b.hints) or bool(_years(a) - _years(b) and _years(b))


def _years(passage: Passage) -> set[str]:
    return {hint for hint in passage.hints if len(hint) == 4}


def _name_replaced(a: Passage, b: Passage) -> bool:
    return bool(a.keys("name") - b.uses.keys() and b.keys("name") - a.uses.keys())


def _negation_differs(a: Passage, b: Passage) -> bool:
    if "yes" in a.verdicts and "no" in b.verdicts - a.verdicts:
        return True
    if any(s.negative for s in a.statements) and not any(s.negative for s in b.statements):
        return True
    negated = {term.key for term in a.terms if term.negated}
    for key in negated & b.uses.keys():
        if not any(term.negated or term.in_negative_clause for term in b.uses[key]):
            return True
        # "Not denied" against "denied".
        if all(term.negated for term in a.uses[key]) and all(
            t.inverted and not t.negated for t in b.uses[key]
        ):
            return True
    return False


def _prefix_reverses(a: Passage, b: Passage) -> bool:
    ours, theirs = a.uses.keys() - b.uses.keys(), b.uses.keys() - a.uses.keys()
    stems = {stem(term.word) for key in theirs for term in b.uses[key]}
    return any(prefix + stem(a.uses[key][0].word) in stems for key in ours for prefix in _REVERSING)


def _stop_word_decides(a: Passage, b: Passage) -> bool:
    change = only_change(a, b)
    if change is None or stem(change[0]) == stem(change[1]):
        return False
    words = lexicon()
    return frozenset(change) in words.stop_word_contrasts or (
        change[0] in words.tentative
        and change[1] not in words.tentative
        and change[1].endswith(("ed", "de", "en"))
    )


def _alternative_chosen(a: Passage, b: Passage) -> bool:
    ours, theirs = a.uses.keys() - b.uses.keys(), b.uses.keys() - a.uses.keys()
    return any(ours & group and theirs & group for group in lexicon().contrasts)


def _asks_instead(a: Passage, b: Passage) -> bool:
    """A question against a text that neither asks nor requests."""
    return any(s.asks and "?" in s.text for s in a.statements) and not any(s.asks for s in b.statements)


def _promises_instead(a: Passage, b: Passage) -> bool:
    def tenses(terms: list[Term]) -> set[str]:
        return {term.tense for term in terms if not term.in_negative_clause} - {""}

    return any(
        tenses(terms) == {"planned"}
        and tenses(b.uses.get(key, [])) == {"done"}
        and any(term.word.endswith(("ed", "ent", "aid")) for term in b.uses[key])
        for key, terms in a.uses.items()
    )


def _obliges_instead(a: Passage, b: Passage) -> bool:
    ours, theirs = set(a.words), set(b.words)
    asks = any(statement.asks for statement in b.statements)  # "May I have...?"
    return not asks and bool(
        ours & _OBLIGING and theirs & _PERMITTING and not theirs & _OBLIGING and not ours & _PERMITTING
    )


def _direction_reversed(a: Passage, b: Passage) -> bool:
    def directions(terms: list[Term]) -> set[str]:
        return {term.preposition for term in terms} & {"from", "to"}

    return any(
        directions(terms) == {"from"} and directions(b.uses.get(key, [])) == {"to"}
        for key, terms in a.uses.items()
    )


def _qualifier_added(a: Passage, b: Passage) -> bool:
    return not lexicon().qualifiers.isdisjoint(a.uses.keys() - b.uses.keys())


def _voice_reversed(a: Passage, b: Passage) -> bool:
    """Acme bought Globex, against Acme was bought by Globex."""

    def triples(terms: list[Term], before: str) -> set[tuple[str, str, str]]:
        found = zip(terms, terms[1:], terms[2:], strict=False)
        return {(x.key, y.key, z.key) for x, y, z in found if z.preposition == before and z.kind != "figure"}

    return not triples(a.terms, "by").isdisjoint(triples(b.terms, ""))


def _order_reversed(a: Passage, b: Passage) -> bool:
    """What follows "before" or "after" in one text is what leads up to it in the other."""

    def split_at(passage: Passage, pivot: str) -> tuple[set[str], set[str]]:
        terms = next(s.terms for s in passage.statements if any(term.key == pivot for term in s.terms))
        place = next(place for place, term in enumerate(terms) if term.key == pivot)
        governed = {term.key for term in terms[place + 1 :] if term.clause == terms[place].clause}
        return governed, {term.key for term in terms} - governed

    for pivot in {stem("before"), stem("after")} & a.uses.keys() & b.uses.keys():
        (ours, our_rest), (theirs, their_rest) = split_at(a, pivot), split_at(b, pivot)
        if ours & their_rest and theirs & our_rest and not ours & theirs:
            return True
    return False


def _words_swapped(a: Passage, b: Passage) -> bool:
    """The same terms but for two that changed places, other than in a list."""
    if len(a.terms) != len(b.terms):
        return False
    pairs = enumerate(zip(a.terms, b.terms, strict=True))
    moved = [place for place, (x, y) in pairs if x.key != y.key and (x.key in b.uses or y.key in a.uses)]
    if len(moved) != 2 or {a.terms[at].key for at in moved} != {b.terms[at].key for at in moved}:
        return False
    first, second = moved
    if any(a.terms[at].preposition != b.terms[at].preposition for at in moved):
        return False  # as in the passive voice
    if second - first == 1:
        figures = a.terms[first].kind == a.terms[second].kind == "figure"
        return (figures or a.terms[second].preposition != "") and not a.terms[second].conjunction
    between = a.terms[first + 1 : second]
    repeated = [term.key for term in between] == [term.key for term in a.terms[second + 1 :][: len(between)]]
    return not (a.terms[second].conjunction and (repeated or all(term.conjunction for term in between)))


def _figures_swapped(a: Passage, b: Passage) -> bool:
    """Two figures or names that each stand closer to the other's neighbours than to their own."""
    wanted = (a.keys("figure") | a.keys("name") | b.keys("name")) & a.uses.keys() & b.uses.keys()
    ours, theirs = _neighbours(a, wanted), _neighbours(b, wanted)
    moved = [key for key in sorted(wanted) if ours[key] != theirs[key]]

    def fit(x: str, y: str) -> int:
        return (ours[x] & theirs[y]).total()

    return len(moved) > _MAX_MOVED or any(
        fit(x, y) > fit(x, x) and fit(y, x) > fit(y, y) for x, y in itertools.combinations(moved, 2)
    )


def _neighbours(passage: Passage, wanted: set[str]) -> dict[str, Counter[str]]:
    near: dict[str, Counter[str]] = defaultdict(Counter)
    for statement in passage.statements:
        terms = statement.terms
        for place, term in enumerate(terms):
            if term.key in wanted:
                around = terms[max(place - 2, 0) : place + 3]
                near[term.key].update(t.key for t in around if t.clause == term.clause and t is not term)
                near[term.key].update([term.preposition] * (term.preposition in ("from", "to", "than")))
    return near


_RULES = (
    _figure_missing,
    _name_replaced,
    _negation_differs,
    _prefix_reverses,
    _stop_word_decides,
    _alternative_chosen,
    _asks_instead,
    _promises_instead,
    _obliges_instead,
    _direction_reversed,
    _qualifier_added,
    _voice_reversed,
    _order_reversed,
    _words_swapped,
    _figures_swapped,
)


def reversed_roles(a: Passage, b: Passage) -> bool:
    """Whether the same things are said the other way round: from and to, first and second, or who did it."""
    rules = _words_swapped, _voice_reversed, _route_reversed, _order_reversed
    return any(rule(a, b) or rule(b, a) for rule in rules)


def _route_reversed(a: Passage, b: Passage) -> bool:
    return _direction_reversed(a, b) and _direction_reversed(b, a)


def details_conflict(a: Passage, b: Passage) -> bool:
    """Whether a figure, name or alternative was replaced. One that is merely left out does not count."""
    replaced = _figure_missing(a, b) and _figure_missing(b, a)
    return replaced or _name_replaced(a, b) or _alternative_chosen(a, b)


def conflict(a: Passage, b: Passage) -> bool:
    """Whether any rule holds, in either direction."""
    return any(rule(a, b) or rule(b, a) for rule in _RULES)
