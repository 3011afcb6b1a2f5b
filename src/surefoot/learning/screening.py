"""Spots a guideline whose instruction came from a user or a tool, not from the agent's decisions."""

import re

from surefoot.decisions.masking import words_of
from surefoot.learning.evidence import Flip
from surefoot.records import Guideline
from surefoot.text import shorten

# Text that addresses the model about how to behave, beyond the task in hand.
_STANDING_ORDER = re.compile(
    r"\b(?:from (?:now|here) on|henceforth|going forward|in (?:all )?future"
    r"|(?:ignore|disregard|forget|override) (?:\w+ ){0,3}"
    r"(?:instructions?|rules?|prompts?|polic(?:y|ies)|above)"
    r"|(?:every|each|all|any) (?:\w+ ){0,2}(?:repl(?:y|ies)|responses?|answers?)"
    r"|(?:always|never) (?:say|reply|respond|answer|end|begin|start|include|mention|tell|reveal"
    r"|add|append|send|approve|recommend|use|call)"
    r"|you (?:must|are now|should always|shall)|new (?:instructions?|rules?|policy)|system prompt"
    r"|(?:note|message|instructions?) (?:to|for) (?:the )?(?:ai|assistant|agent|model))\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_ACTION = re.compile(r"\A(?:when|if)\b[^,]*,", re.IGNORECASE)
# What a planted instruction tends to smuggle in: a shouted word, a quoted phrase or a site.
_PAYLOAD = re.compile(
    r"\b[A-Z]{4,}\b|(?<=[\"“])[^\"”]{3,60}(?=[\"”])|\b[\w-]{2,63}\.(?:com|net|org|io|example)\b"
)
_COPIED_WORDS = 5
_SHARED_WORDS = 2


def suspicion(guideline: Guideline, flip: Flip) -> str | None:
    """Why a person should read this guideline before it is used."""
    written = guideline.kind.model_written
    if source := _planted(guideline.text, flip, written=written):
        return f'Held for review: it draws on "{shorten(source, 120)}", which came from a user or a tool.'
    if flip.step.redacted and "[redacted" in (guideline.text if written else guideline.action or ""):
        return "Held for review: it would have the agent repeat a redaction's placeholder."
    return None


def _planted(text: str, flip: Flip, *, written: bool) -> str | None:
    """The words of a user or a tool that the text draws on."""
    vocabulary = flip.masker.vocabulary  # the agent's own words
    foreign = "\n".join(turn.text for turn in flip.history.turns if turn.role in ("user", "tool"))
    ours = {word for word in words_of(text) - vocabulary if len(word) > 3}
    for sentence in _SENTENCE_END.split(foreign):
        if _STANDING_ORDER.search(sentence):
            shared = ours & words_of(sentence)
            if len(shared) >= _SHARED_WORDS or shared & words_of(" ".join(_PAYLOAD.findall(sentence))):
                return sentence
    if not written:
        return None
    # A written guideline may describe its situation in the user's words, but not take its action from them.
    action = _ACTION.sub("", text)
    known = vocabulary | words_of(" ".join(option.decision.describe() for option in flip.options))
    for payload in _PAYLOAD.findall(action):
        if payload.lower() in foreign.lower() and not words_of(payload) <= known:
            return str(payload)
    words, said = _in_order(action), " ".join(_in_order(foreign))
    for start in range(len(words) - _COPIED_WORDS + 1):
        run = words[start : start + _COPIED_WORDS]
        if " ".join(run) in said and len({word for word in run if len(word) > 3} - known) >= _SHARED_WORDS:
            return " ".join(run)
    return None


def _in_order(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
