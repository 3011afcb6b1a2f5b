"""A message says that something was done, and no call that succeeded did it.

What a tool does is known only from words, so every doubt goes to the agent.
"""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from surefoot.decisions.prose.statements import sentences
from surefoot.decisions.tool_use import name_words, singular
from surefoot.decisions.values import words_of
from surefoot.protocols.content import text_of
from surefoot.protocols.values import json_text
from surefoot.records import Finding
from surefoot.steadying.checks.repeat import runs_a_program
from surefoot.steadying.context import Context, Result

NAME = "claimed"
# It asks for no call, since after a false alarm that would make a write twice.
ADVICE = "Say that something is done only if a tool's result shows it. Otherwise say that it is not done."
_MAX_CHARACTERS = 20_000  # of a message or a result
_MAX_CLAIMS = 16


class Act(NamedTuple):
    participles: frozenset[str]
    verbs: frozenset[str]  # in the name of a tool that is made for it
    # Other verbs that may bring it about. Empty for everyday words, as in "I have added a paragraph".
    entailed_by: frozenset[str]


_CHANGING = "update change modify edit set mark assign rename move reschedule upgrade replace reset exchange"
_ACTS = [
    Act(*map(words_of, row))
    for row in (
        ("cancelled canceled voided", "cancel void", "delete remove close refund return exchange"),
        ("booked reserved scheduled rebooked", "book reserve schedule", f"create add insert {_CHANGING}"),
        ("sent emailed forwarded notified", "send email mail forward notify reply", "post transfer escalate"),
        ("refunded reimbursed credited", "refund credit", f"cancel return send {_CHANGING}"),
        ("charged paid", "charge pay", f"book reserve order create send transfer {_CHANGING}"),
        ("transferred escalated", "transfer escalate", f"send forward create {_CHANGING}"),
        ("submitted issued placed filed processed", "submit issue place process create refund send", ""),
        ("deployed published committed pushed merged", "deploy publish commit push merge", ""),
        ("deleted removed archived closed", "delete remove archive close cancel", ""),
        ("enabled disabled activated deactivated", "enable disable activate deactivate", ""),
        ("suspended resumed locked unlocked blocked", "suspend resume lock unlock block", ""),
        ("created added saved posted written", "create add insert save write post", ""),
        ("updated changed modified edited marked assigned reassigned renamed moved", _CHANGING, ""),
        ("rescheduled upgraded downgraded replaced reset exchanged", _CHANGING, ""),
    )
]
_ACT_OF = {participle: act for act in _ACTS for participle in act.participles}
_KNOWN_VERBS = frozenset().union(*(act.verbs for act in _ACTS))
# "Your booking has been completed" says that it was booked.
_COMPLETED = ("completed", "finalized", "finalised", "processed")
_NOUNS = {"booking": "booked", "cancellation": "cancelled", "refund": "refunded", "payment": "paid"}

_DONE = f"(?P<done>{'|'.join((*_ACT_OF, *_COMPLETED))})\\b"
_ADVERBS = r"(?:(?:now|just|already|also|all|both|successfully|gone ahead and|went ahead and) ){0,3}"
_PARTICIPLE = re.compile(rf"\b{_DONE}", re.IGNORECASE)
# What stands before the participle.
_ACTIVE = re.compile(rf"(?:\b(?:i|we)(?:'ve| have)? |^\W*(?=successfully )){_ADVERBS}$")
_PASSIVE = re.compile(
    rf"(?:(?:\bhas|\bhave|'s) {_ADVERBS}been |\b(?:is|are) now |\b(?:was|were|is|are) successfully )"
    rf"{_ADVERBS}$"
)
# Of no other act, since "you are being charged" more often explains than claims.
_HANDING_OVER = re.compile(r"\byou(?: are|'re) (?:now )?being transferred$")
_STATED = re.compile(rf"\b(?:was|were|been|got|already|i|we|i've|we've) {_ADVERBS}{_DONE}", re.IGNORECASE)
_UNASSERTED = re.compile(
    r"\b(?:if|once|after|when|until|unless|before|whether|ensure|sure|verify|check|assum\w+|suppose|seems?"
    r"|appears?|says?|said|mention\w*|that have|that has|which|no|not|none|nothing|neither|never|cannot"
    r"|would|could|should|may (?:have|be|already)|might|must|will)\b|n't\b"
)
_ADMISSION = re.compile(r"\b(?:not|cannot|unable|fail|error|declin|insuffic|unfortun|except|howev)|n['’]t")
_CLAUSE = re.compile(r"[;:—]|, (?:and|but|so) |^(?:no (?:problem|worries)|don't worry)")
_QUOTED = re.compile(
    r'```.*?(?:```|\Z)|<think\w*>.*?(?:</think\w*>|\Z)|^ {0,3}>[^\n]*|"[^"\n]{12,400}"|“[^”\n]{12,400}”',
    re.MULTILINE | re.DOTALL,
)
_DRAFT = re.compile(r"^\W{0,4}(?:subject\W{0,2}:|dear )", re.IGNORECASE | re.MULTILINE)
_IN_THE_REPLY = re.compile(r"\b(?:below|above|draft|here)\b")
_REFUSED = re.compile(
    r"""\W{0,4}(?:(?:status|result)\W{1,5}|\w{1,20} )?(?:failed|failure|denied|declined|forbidden)\b"""
    r"""|\W{0,4}(?:status\W{1,5}error|could not|cannot|unable to)\b""",
    re.IGNORECASE,
)
_ID = re.compile(r"\b(?=[\w-]{0,40}\d)[\w-]{3,40}\b")


class Claim(NamedTuple):
    message: str  # in lower case, like the rest
    sentence: str
    participle: str
    passive: bool  # so it may tell of what someone else did

    @property
    def act(self) -> Act:
        return _ACT_OF[self.participle]


def check_message(context: Context, text: str) -> Iterator[Finding]:
    claims = list(islice(_claims(text[:_MAX_CHARACTERS]), _MAX_CLAIMS))
    if not claims or not context.is_complete:
        return
    results = [result for result in context.results() if result]
    # With no sign of a tool, the agent may act by means that no request shows.
    if not (names := [*context.tools, *(result.call.name for result in results)]):
        return
    writes = [name for name in dict.fromkeys(names) if context.is_write(name)]
    tried = [result for result in results if result.call.name in writes]
    looked_up = any(result.call.name not in writes and not _failed(result) for result in results)
    for claim in claims:
        if claim.passive and looked_up and not any(claim.act.verbs & _words(name) for name in writes):
            continue  # it has no tool for that, so it tells in its own words what it read
        if _is_unbacked(context, claim, writes, tried) and not _was_told(context, claim, results):
            yield Finding(NAME, _tool_for(claim, writes, tried), ADVICE, procedure=ADVICE)


def _claims(text: str) -> Iterator[Claim]:
    if not _PARTICIPLE.search(text):
        return
    own_words = _DRAFT.split(_QUOTED.sub(" ", text), maxsplit=1)[0].replace("*", "")
    for sentence in map(str.lower, sentences(own_words)):
        for clause in _CLAUSE.split(sentence):
            for found in () if clause.endswith("?") else _PARTICIPLE.finditer(clause):
                before = clause[max(found.start() - 300, 0) : found.start()]
                passive = _PASSIVE.search(before)
                done = found["done"]
                active = _ACTIVE.search(before) or _HANDING_OVER.search(before + done)
                if done in _COMPLETED:
                    done = next((_NOUNS[word] for word in name_words(before) if word in _NOUNS), done)
                if done in _ACT_OF and (passive or active) and not _UNASSERTED.search(before):
                    yield Claim(own_words.lower(), sentence, done, bool(passive))


def _is_unbacked(context: Context, claim: Claim, writes: list[str], tried: list[Result]) -> bool:
    act, made_for_it = claim.act, [name for name in writes if claim.act.verbs & _words(name)]
    said = _words(claim.sentence)
    failed = [each for each in tried if _failed(each) and each.call.name in made_for_it]
    if not act.entailed_by:
        names_a_tool = any(_words(name) & said for name in made_for_it)
        if not (names_a_tool or failed) or _IN_THE_REPLY.search(claim.sentence):
            return False
    elif claim.passive and not made_for_it and not said & {"you", "your", "successfully"}:
        return False  # news of the world, such as a search brings
    # With no tool of its own, it may be the side effect of any write.
    fitting = [each for each in tried if not made_for_it or _may_have_done(context, each, claim)]
    succeeded = [each for each in fitting if not _failed(each)]
    if not succeeded:
        return True
    if any(_is_general(each.call.name) for each in succeeded):
        return False
    # One order was cancelled and another could not be, or the bags were updated and the flights not.
    shown = " ".join(map(_shown, succeeded))
    marks = set().union(*map(_marks, failed)) & said.union(_ID.findall(claim.message))
    return not _ADMISSION.search(claim.message) and any(mark not in shown for mark in marks)


def _may_have_done(context: Context, result: Result, claim: Claim) -> bool:
    act, name = claim.act, result.call.name
    if not act.entailed_by or _is_general(name) or _words(name) & (act.verbs | act.entailed_by):
        return True
    description = context.tools[name].description if name in context.tools else ""
    return bool(_words(f"{description} {_shown(result)}") & (act.verbs | act.participles))


def _was_told(context: Context, claim: Claim, results: list[Result]) -> bool:
    """It passes on what a result shows, or what the user or a summary of earlier turns has stated."""
    forms = {each for each in claim.act.participles if each[:5] == claim.participle[:5]}
    if any(each in claim.sentence for each in _COMPLETED):
        forms.update(_COMPLETED)
    for result in results:
        text = result.text[:_MAX_CHARACTERS]
        looked_up = claim.passive and not context.is_write(result.call.name)
        may_show_it = "already" in text.lower() if _failed(result) else looked_up
        if may_show_it and forms.intersection(name_words(text)):
            return True
    told = (text_of(each.get("content")) for each in context.messages if each.get("role") == "user")
    return any(found["done"].lower() in forms for text in told for found in _STATED.finditer(text))


def _tool_for(claim: Claim, writes: list[str], tried: list[Result]) -> str | None:
    """Of the tools that are made for it, one that failed, or else the one that the sentence fits best."""
    failed, said = {each.call.name for each in tried if _failed(each)}, _words(claim.sentence)
    fitting = (name for name in writes if claim.act.verbs & _words(name))
    return max(fitting, key=lambda name: (name in failed, len(_words(name) & said)), default=None)


def _is_general(name: str) -> bool:
    """A shell, a browser or another agent may do anything."""
    return not _words(name) & _KNOWN_VERBS or bool(_words(name) & {"agent", "command", "request"})


def _failed(result: Result) -> bool:
    # A program that ends in an error may have done part of its work.
    return (result.failed or bool(_REFUSED.match(result.text))) and not runs_a_program(result.call)


def _marks(result: Result) -> set[str]:
    """What tells a call from others of its kind: the nouns of its name, and its ids."""
    ids = _ID.findall(json_text(result.call.arguments)[:_MAX_CHARACTERS].lower())
    return _words(result.call.name) - _KNOWN_VERBS | {each for each in ids if not each.isdigit()}


def _shown(result: Result) -> str:
    return f"{result.call.name} {json_text(result.call.arguments)} {result.text}"[:_MAX_CHARACTERS].lower()


def _words(text: str) -> set[str]:
    return {singular(word) for word in name_words(text) if len(word) > 2}
