"""A run as people read it, in a terminal or on a page."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from surefoot.protocols import CHAT, PROTOCOLS, Turn
from surefoot.records import INHERITED, Injection, Probe, Run, Step
from surefoot.text import counted

if TYPE_CHECKING:
    from surefoot.store.summaries import RunSummary


class Passage(NamedTuple):
    """What a step adds to the one before it."""

    step: Step
    asked: list[Turn]
    injected: list[Injection]
    replies: list[Turn]


def passages(steps: Iterable[Step]) -> Iterator[Passage]:
    shown: list[Turn] = []
    sent: tuple[Injection, ...] = ()
    for step in steps:
        messages = PROTOCOLS[step.request.protocol].chat_messages(step.request)
        asked, replies = list(map(CHAT.turn, messages)), list(map(CHAT.turn, step.response.replies))
        new = [turn for at, turn in enumerate(asked) if shown[at : at + 1] != [turn]]
        yield Passage(step, new, [added for added in step.injections if added not in sent], replies)
        shown, sent = [*asked, *replies[:1]], step.injections


def result_of(run: Run | RunSummary) -> str:
    if run.error is not None:
        return "errored"
    return {True: "passed", False: "failed", None: "ungraded"}[run.passed]


def step_in_words(step: Step) -> str:
    response = step.response
    facts = [step.request.model or "unknown model", response.status]
    if step.seconds is not None:
        facts.append(f"{step.seconds:.2f} s")
    if response.usage:
        facts.append(counted(response.usage.input + response.usage.output, "token"))
    if response.cost is not None:
        facts.append(f"${response.cost:.4f}")
    if step.steadied and step.steadied.samples > 1:
        facts.append(counted(step.steadied.samples, "sample"))
    if step.redacted:
        facts.append("redacted, so not exactly as it was sent")
    return ", ".join(facts)


def place_in_words(added: Injection) -> str:
    if added.after == INHERITED:
        return "an earlier message that the provider keeps"
    return "the system text" if added.after is None else f"message {added.after + 1}"


def probe_in_words(probe: Probe) -> str:
    found = probe.shape if probe.agreement is None else f"{probe.shape}, agreement {probe.agreement:.0%}"
    lost = "".join(f", {count} {kind.replace('_', ' ')}" for kind, count in probe.discarded.items())
    return f"skipped, since {probe.skipped}" if probe.skipped else found + lost
