"""A run as people read it, in a terminal or on a page."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from surefoot.protocols import CHAT, PROTOCOLS, Turn
from surefoot.records import INHERITED, Injection, Probe, Run, Step
from surefoot.store.summaries import RunSummary
from surefoot.text import counted


class StepTurns(NamedTuple):
    """What a step adds to the one before it."""

    step: Step
    asked: list[Turn]
    injected: list[Injection]
    replies: list[Turn]


def new_turns(steps: Iterable[Step]) -> Iterator[StepTurns]:
    shown: list[Turn] = []
    sent: tuple[Injection, ...] = ()
    for step in steps:
        messages = PROTOCOLS[step.request.protocol].chat_messages(step.request)
        asked, replies = list(map(CHAT.turn, messages)), list(map(CHAT.turn, step.response.replies))
        new = [turn for at, turn in enumerate(asked) if shown[at : at + 1] != [turn]]
        yield StepTurns(step, new, [added for added in step.injections if added not in sent], replies)
        shown, sent = [*asked, *replies[:1]], step.injections


def result_of(run: Run | RunSummary) -> str:
    if run.error is not None:
        return "errored"
    return {True: "passed", False: "failed", None: "ungraded"}[run.passed]


def step_in_words(step: Step) -> str:
    response = step.response
    facts = [step.request.model or "unknown model", response.status]
    if step.agent:
        facts.insert(0, f"agent {step.agent}")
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
    if (probe.wordings or 0) > len(probe.groups):
        found += f", in {probe.wordings} wordings"
    lost = "".join(f", {count} {kind.replace('_', ' ')}" for kind, count in probe.discarded.items())
    return f"skipped, since {probe.skipped}" if probe.skipped else found + lost


def step_lines(turns: StepTurns) -> Iterator[tuple[str, str]]:
    """For a terminal: a label and a text for each thing that happened at the step."""
    from surefoot.probing.prober import competing  # 34 ms that `runs list` need not wait for

    step = turns.step
    yield from ((turn.role, _text(turn)) for turn in turns.asked)
    for added in turns.injected:
        source = ", ".join(added.guidelines) or "repair"
        yield f"injected after {place_in_words(added)} ({source})", added.text
    if steadied := step.steadied:
        if steadied.skipped:
            yield "steadying", f"skipped, since {steadied.skipped}"
        for other in steadied.held:
            why = f" ({', '.join(other['findings'])})" if other["findings"] else ""
            shown = _text(CHAT.turn(other["reply"])) if other["reply"] else other["error"] or "no reply"
            yield f"held back{why}", shown
    yield from (("reply", _text(reply)) for reply in turns.replies)
    for finding in step.findings or ():
        yield f"finding ({', '.join(filter(None, [finding.check, finding.tool]))})", finding.advice
    if step.response.error:
        yield "error", step.response.error
    if probe := step.probe:
        yield "probe", probe_in_words(probe)
        if len(probe.groups) > 1:
            yield from ((f"  {count}×", decision) for decision, count in competing(probe))


def _text(turn: Turn) -> str:
    calls = [f"{call.name}({call.arguments})" for call in turn.calls]
    return "\n".join(filter(None, [turn.text, *calls, *("[attachment]" for _ in turn.media)]))
