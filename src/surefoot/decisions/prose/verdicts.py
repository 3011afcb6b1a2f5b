"""Whether a message refuses what was asked, offers to do it, or says that it is done."""

import re
from typing import NamedTuple

from surefoot.decisions.prose.statements import Statement, read_statement


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(patterns)})\b", re.IGNORECASE)


_NOT = r"(?:\bnot|n't|\bno longer|\bcannot|\bnever)"
_ALLOWED = (
    "able|possible|eligible|allowed|permitted|entitled|qualify|refundable|covered|approved?|accept(?:ed)?"
    "|authori[sz]ed|meet|allow|permit|cover|offer|an option|something (?:i|we) can"
    "|be (?:an?|any|(?!charged|billed)\\w+ed)"
)
_REFUSING = _any(
    r"(?:cannot|can't|can not|could not|couldn't|unable to|won't be able to|(?:i|we) (?:won't|will not))"
    r"(?! (?:wait|thank|find|locate|see|undo|guarantee|promise|charge|be (?:undone|reversed))\b)",
    rf"\w*{_NOT} (?:\w+ )?(?:{_ALLOWED})",
    r"ineligible|non-?refundable|den(?:y|ied|ying)|declin(?:e|ed|ing)|reject(?:ed|ing)?|refus(?:e|ed|ing)",
    r"turn(?:ed)? (?:\w+ ){0,2}down|rules? (?:\w+ ){0,2}out|say no|nothing (?:\w+ )?(?:i|we) can do",
    r"no (?:\w+ ){1,2}(?:is|are|can be|will be) (?:possible|available|allowed|due|issued|given|made)",
)
# These say no only where nothing is offered: "Unfortunately it broke, so I will replace it."
_REGRETTING = _any(
    r"unfortunately|regrettably|sadly|regret|afraid|i wish|sorry,? but|too (?:late|old)|final sale",
    r"(?:outside|beyond) (?:\S+ ){0,4}(?:window|period|policy|limits?|deadline|warranty|days|scope|terms)",
    r"expired|exceeds?|(?:is|are|'s|'re) past|has (?:passed|closed|ended|lapsed)",
    r"only (?:\w+ ){1,4}(?:within|for|if|up to)",
)
# A message with none of these, and no negation, is surely no refusal.
_RELUCTANT = _any(r"sorry|apolog\w+|only|limit\w*|polic\w+|window|deadline|past|late|ago|must|but|however")
# To leave a thing as it is agrees with not doing what was asked.
_KEEPING = _any(r"as (?:it )?(?:is|was|stands)|stays?|remains?|unchanged|untouched|alone|keep|kept|still")
_OFFERING = _any(
    r"(?:shall|should|may) (?:i|we)|(?:like|want) (?:me|us) to|confirm(?:ation)?|proceed|go[ -]ahead",
    r"(?:say|reply|answer)(?: with)? \W?yes|is that (?:ok|okay|alright|all right)|(?:ok|okay) (?:to|if)",
    r"(?:i|we)(?: can|'ll| will|'m going to| am going to|(?:'m| am|'d be) (?:able|happy|ready|about) to)"
    r"(?! (?:not|only|see|understand|need|help|assist)\b|')",
    r"eligible|qualif(?:y|ies)|entitled|approved?|granted|accepted|(?:good|great) news|can be \w+ed",
)
_DONE = _any(
    r"(?:i|we)(?: have|'ve)? (?:(?:now|just|already|successfully) )?"
    r"(?!check|look|review|need|verifi|notic|pull|tri)(?:\w+ed|sent)",
    r"(?:has|have) (?:now )?been (?:successfully )?(?!delivered|used|opened)(?:\w+ed|sent)",
    r"(?:was|is) (?:now )?(?:issued|processed|refunded|complete|completed|done)|all (?:set|done)",
    r"on (?:its|the) way",
)
_CONDITION = _any(r"if|unless|until|once|when|whether|without|before|in case")
_NEEDING = _any(r"without|until|unless|before (?:i|we|you)")
_CLAUSE_END = re.compile(r"; |,? (?:so|but|however|though)\b,? ")
_SMALL_TALK = _any(r"(?:any|some)thing else|further (?:help|assistance)|other questions")


class Stance(NamedTuple):
    """Each set holds the terms of the sentences that do so, and is None where none does."""

    refused: set[str] | None
    offered: set[str] | None
    done: set[str] | None
    regrets: bool
    reluctant: bool
    asks: bool
    answers: set[str]  # an opening yes or no
    claims: list[Statement]  # neither questions nor conditions

    @property
    def grants(self) -> bool:
        return self.offered is not None or self.done is not None

    @property
    def refuses(self) -> bool:
        return self.refused is not None or (self.regrets and not self.grants)


def stance_of(statements: list[Statement]) -> Stance:
    said = [each for each in statements if not _SMALL_TALK.search(each.text)]
    clauses = [clause for each in said for clause in _clauses(each)]
    refusing = [each for each in clauses if _REFUSING.search(each.text) and not _NEEDING.search(each.text)]
    others = [each for each in clauses if not _REFUSING.search(each.text)]
    acting = [each for each in others if each.asks or not _KEEPING.search(each.text)]
    regretting = [each for each in others if _REGRETTING.search(each.text)]
    claims = [each for each in said if not each.asks and not _CONDITION.search(each.text)]
    return Stance(
        refused=_terms(refusing),
        offered=_terms([each for each in acting if _OFFERING.search(each.text)]),
        done=_terms([each for each in acting if _DONE.search(each.text) and not each.negative]),
        regrets=bool(regretting),
        reluctant=acting != others or any(each.negative or _RELUCTANT.search(each.text) for each in said),
        asks=any(each.asks for each in said),
        answers={each.verdict for each in statements} - {""},
        claims=claims,
    )


def _clauses(statement: Statement) -> list[Statement]:
    """One sentence may refuse one thing and do another."""
    parts = _CLAUSE_END.split(statement.text) if _REFUSING.search(statement.text) else []
    return list(map(read_statement, parts)) or [statement]


def _terms(statements: list[Statement]) -> set[str] | None:
    terms = (term for each in statements for term in each.terms)
    return {term.key for term in terms if term.kind == "word" and not term.vague} if statements else None


def verdicts_conflict(a: Stance, b: Stance) -> bool:
    opposite = bool(a.answers and b.answers) and a.answers.isdisjoint(b.answers)
    return opposite or any(_refuses_instead(x, y) or _asks_instead(x, y) for x, y in ((a, b), (b, a)))


def _refuses_instead(a: Stance, b: Stance) -> bool:
    if not a.refuses or b.refuses or b.regrets or (b.reluctant and not b.grants):
        return False
    # "It is refunded, but I can't speed up the bank" refuses something of which the other says nothing.
    granted = (b.offered or set()) | (b.done or set())
    also_granted = (a.offered or set()) | (a.done or set())
    agree = bool(also_granted & granted) or (a.done is not None and not b.asks)
    return not agree or bool((a.refused or set()) & granted - also_granted)


def _asks_instead(a: Stance, b: Stance) -> bool:
    """One asks leave to do what the other says it has done."""
    return a.asks and a.done is None and not b.asks and bool((a.offered or set()) & (b.done or set()))
