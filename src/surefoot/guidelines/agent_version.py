"""The model and prompt that a guideline was tried under, and whether the agent has moved on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from surefoot import jsonio
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.privacy import merged, privacy_params
from surefoot.protocols.tools import declared_tools
from surefoot.providers.headers import private_headers
from surefoot.records import Guideline, Request, Step

_CALENDAR = (
    "monday tuesday wednesday thursday friday saturday sunday "
    "january february march april may june july august september october november december"
)
_NAMES = "|".join(f"{name}|{name[:3]}" for name in _CALENDAR.split())
_CLOCK = re.compile(rf"\d+(?:st|nd|rd|th|[ap]m)?|\b(?:{_NAMES}|sept|tues|thurs|[ap]m)\b", re.IGNORECASE)
_MONTH = rf"(?:{_NAMES}|sept)\b\.?"
# Times, dates and ids come first, and claim their digits.
_NUMBER = re.compile(
    rf"\d{{1,4}}(?:[-/]\d{{1,4}}){{2}}|\d\d?\.\d\d?\.\d{{4}}|[-+T]?\d\d?(?::\d\d){{1,2}}(?:\.\d+)?"
    rf"|\d\d? ?[ap]m\b|\b\d\d?(?:st|nd|rd|th)?(?: of)? {_MONTH}(?:,? \d{{4}})?"
    rf"|\b{_MONTH},? \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}})?|\b(?:{_MONTH}|year\b[a-z: ]{{0,4}}) \d{{4}}"
    r"|(?:#|(?<![a-z])(?:id|number|no\.|session|request|user|customer|ticket|time|timestamp)[\"':= ]{1,4})\d+"
    r"|(?<![\w.,-])(?P<number>\d{1,6}(?:[.,]\d{1,3}){0,4})(?![\w]|-\w{0,12}\d)",
    re.IGNORECASE,
)


class AgentVersion(NamedTuple):
    model: str
    prompt: str  # a hash that a clock in the prompt does not change

    @classmethod
    def of(cls, request: Request) -> "AgentVersion":
        tools = jsonio.dumps(list(map(tuple, declared_tools(request).values()))).decode().replace("\\n", " ")
        system = PROTOCOLS[request.protocol].system_text(request)
        return cls(bare_model(request.model), prompt_hash(system, tools))

    def covers(self, other: "AgentVersion") -> bool:
        """Release 0.1.0 stored only the hash of a prompt's words, which is how today's begins."""
        return self.model == other.model and other.prompt.startswith(self.prompt)


class Seen(NamedTuple):
    """A step that was asked under a version."""

    version: AgentVersion
    step: str
    run: str


def version_of(step: Step) -> AgentVersion:
    return AgentVersion.of(step.request)


def tried_under(guideline: Guideline) -> AgentVersion | None:
    return AgentVersion(guideline.trial["model"], guideline.trial["prompt"]) if guideline.trial else None


def all_tried_under(guideline: Guideline) -> list[AgentVersion]:
    """The latest first. The earlier ones hold again after a rollback."""
    trials = [guideline.trial, *guideline.trial.get("earlier", ())] if guideline.trial else []
    return [AgentVersion(each["model"], each["prompt"]) for each in trials]


def was_tried_under(guideline: Guideline, version: AgentVersion) -> bool:
    return any(each.covers(version) for each in all_tried_under(guideline))


def change_since_trial(guideline: Guideline, now: AgentVersion) -> str | None:
    """The change, if any, that keeps it from a step until it has had a new trial."""
    models = [each.model for each in all_tried_under(guideline)]
    if not models or (guideline.approved and not guideline.kind.one_version):
        return None
    if now.model not in models:
        return "new_model"
    return "new_prompt" if guideline.kind.one_version and not was_tried_under(guideline, now) else None


@lru_cache(64)
def prompt_hash(system: str, tools: str = "") -> str:
    """Of its words, and then of the numbers in it and in the tools, but for times, dates and ids."""
    numbers = [*_NUMBER.findall(system), *sorted(_NUMBER.findall(tools))]  # the tools' order means nothing
    parts = _CLOCK.sub("", system), " ".join(filter(None, numbers))
    return "".join(sha256(part.encode(errors="replace")).hexdigest()[:16] for part in parts)


def bare_model(name: str) -> str:
    """The wrapper's names have a provider in front, and the proxy's do not."""
    return name.rpartition("/")[2]


def successor(version: AgentVersion, newest_first: Sequence[Seen]) -> Seen | None:
    """The newest step of the version that has replaced this one, if any has.

    One that appears side by side with it is a sub-agent's, and one that no two runs share is a user's own.
    """
    old = next(
        (at for at, each in enumerate(newest_first) if version.covers(each.version)), len(newest_first)
    )
    since, before = newest_first[:old], newest_first[old:]
    if not since:
        return None
    new = since[0]
    if any(each.version == new.version for each in before) or (before and before[0].run == new.run):
        return None
    alike = [each for each in since if each.version == new.version]
    settled = len(alike) == len(since) or len({each.run for each in alike}) > 1
    return new if settled or new.version.model != version.model else None


def as_sent_now(source: Step, current: Step) -> Step:
    """The source step's conversation, as the agent would send it today, but no less privately."""
    params = merged(current.request.params, privacy_params(source.request.params, routing=False))
    request = replace(current.request, messages=source.request.messages, params=params)
    headers = current.route.headers | private_headers(source.route.headers, accounts=False)
    beside = tuple(added for added in source.injections if added.after is not None)
    return replace(source, request=request, route=replace(current.route, headers=headers), injections=beside)
