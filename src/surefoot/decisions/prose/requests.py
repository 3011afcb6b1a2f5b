"""Replies that only ask the user for something. What they ask for is the decision; why, is narration."""

from __future__ import annotations

import re

from surefoot.decisions.prose.guards import Passage
from surefoot.decisions.prose.statements import read_statement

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


def requested(passage: Passage) -> set[frozenset[str]]:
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
