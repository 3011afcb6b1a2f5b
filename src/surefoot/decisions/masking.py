"""Takes one user's personal details and ids out of text that other users' prompts will carry."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

from surefoot import jsonio
from surefoot.decisions.decision import Decision
from surefoot.protocols import PROTOCOLS
from surefoot.records import Request

_NAME = r"(?:O['’])?[A-ZÀ-Þ][a-zß-ÿ-]{1,30}"
_NUMBER = r"\d[\d,.]{0,20}(?<![,.])"
_CURRENCY = r"(?:[€£]|(?i:usd|eur|gbp|dollars?|euros?|pounds?)\b)"
_LETTERS_AND_DIGITS = r"\b(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Za-z])(?!\d{1,3}(?:st|nd|rd|th|[ap]m|x)\b)"
_STREET = r"(?:St|Street|Ave|Avenue|Rd|Road|Lane|Ln|Drive|Dr|Blvd|Boulevard|Way|Court|Place|Square)"
_PERSONAL_FIELD = r"[\w-]{0,30}(?:name|address|street|city|zip|postcode|phone|birth|dob)\w{0,10}"
# In order: an earlier pattern claims its text first.
_DETAILS = {
    "email": r"\b[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){1,5}",
    "link": r"\b(?:https?://|www\.)[^\s\"'<>]{1,2000}",
    "address": rf"\b\d{{1,6}} (?:{_NAME} ){{1,4}}{_STREET}\b(?:,? {_NAME}){{0,3}}",
    "amount": rf"[$€£¥₹] ?{_NUMBER}|\b{_NUMBER} ?{_CURRENCY}|\b\d{{1,12}}\.\d\d\b",
    "date": r"\b\d{1,4}[/-]\d{1,2}[/-]\d{2,4}\b",
    "number": r"(?<![\w-])\+?\d(?:[ ()-]{0,2}\d){3,30}\b",
    "id": rf"[#@]\w{{2,60}}|{_LETTERS_AND_DIGITS}\w[\w-]{{1,120}}",
    "name": rf"(?<=[a-z,:] ){_NAME}(?: {_NAME}){{1,3}}",
}
_DETAIL = re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _DETAILS.items()))
# Known by what comes before them.
_INTRODUCED = {
    "name": re.compile(
        rf"(\b(?:(?i:name is|this is|i am|i'm|i’m|dear|hi|hello|thanks|regards),?|Mr\.?|Mrs\.?|Ms\.?|Dr\.?) )"
        rf"({_NAME}(?: {_NAME}){{0,3}})"
    ),
    "id": re.compile(
        r"(\b(?i:account|order|booking|invoice|ticket|user(?:name)?|customer|id)(?: is|:)? )"
        r"(\d{1,30}\b|\w{1,40}[_.]\w{1,40})"
    ),
    "detail": re.compile(rf"((?i:[\"']{_PERSONAL_FIELD}[\"']): ?[\"'])([^\"']{{1,200}})"),
}
_PLAIN_WORD = re.compile(r"[a-z]{1,20}")
_WORD = re.compile(r"\w+")
_OUR_BLOCK = re.compile(r"<guidelines>.*?(?:</guidelines>|\Z)", re.DOTALL)
_LONGEST = 4000


class Masker:
    """What the agent's own instructions and tools say is no user's secret, and stays."""

    def __init__(self, request: Request) -> None:
        system = PROTOCOLS[request.protocol].system_text(request)
        self._own = f"{system}\n{jsonio.dumps(request.tools or []).decode()}"
        self.vocabulary = words_of(self._own)

    def text(self, text: str) -> str:
        text = _OUR_BLOCK.sub("", text[:_LONGEST])
        text = _DETAIL.sub(lambda found: self._masked(found[0], found.lastgroup or ""), text)
        for kind, pattern in _INTRODUCED.items():
            text = pattern.sub(partial(self._after_introduction, kind), text)
        return text.strip()

    def decision(self, decision: Decision) -> str:
        """A call keeps its shape, so that the model fills in the values of the case before it."""
        if decision.kind == "calls":
            calls = (replace(call, arguments=self.value(call.arguments, None)) for call in decision.calls)
            return replace(decision, calls=tuple(calls)).describe()
        if decision.kind == "json":
            return replace(decision, value=self.value(decision.value, None)).describe()
        return self.text(decision.describe())

    def value(self, value: Any, name: str | None) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self.value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if value is None or isinstance(value, bool):
            return value
        if name is None or name.isdigit():
            return self.text(value) if isinstance(value, str) else "<number>"
        # One lower-case word is more likely a choice than a personal detail, unless its field says otherwise.
        choice = isinstance(value, str) and _PLAIN_WORD.fullmatch(value) and not is_personal(name)
        return value if choice or (isinstance(value, str) and self._is_own(value)) else f"<{self.text(name)}>"

    def _after_introduction(self, kind: str, found: re.Match[str]) -> str:
        return found[1] + self._masked(found[2], kind)

    def _masked(self, found: str, kind: str) -> str:
        return found if found.startswith("<") or self._is_own(found) else f"<{kind}>"

    def _is_own(self, text: str) -> bool:
        return text in self._own and words_of(text) <= self.vocabulary


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def is_personal(field: str) -> bool:
    return (
        re.fullmatch(rf"{_PERSONAL_FIELD}|\w*(?:user|account|customer|id)", field, re.IGNORECASE) is not None
    )
