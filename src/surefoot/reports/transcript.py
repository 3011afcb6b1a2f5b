"""A run as people read it, in a terminal or on a page."""

from collections.abc import Container, Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from surefoot.protocols import CHAT, PROTOCOLS, Call, Turn
from surefoot.protocols.history import History, fingerprint
from surefoot.protocols.replies import as_call, provider_calls
from surefoot.records import INHERITED, OPENING, Injection, Json, Probe, Run, Step
from surefoot.store.summaries import RunSummary
from surefoot.text import counted, shorten_among


class Said(NamedTuple):
    """A message, as a `Turn` with what a reader needs besides."""

    role: str
    text: str
    calls: tuple[Call, ...]
    media: tuple[str, ...]
    ran: tuple[Call, ...]  # the calls that the provider ran itself
    answers: Call | None  # of a tool's result, where it is one of several


class StepTurns(NamedTuple):
    """What a step adds to those before it."""

    step: Step
    asked: list[Said]
    injected: list[Injection]
    replies: list[Said]


def new_turns(steps: Iterable[Step]) -> Iterator[StepTurns]:
    conversation = _Conversation()
    before: Step | None = None
    for step in steps:
        protocol = PROTOCOLS[step.request.protocol]
        failed = before is not None and before.response.status == "error"
        # A chained request holds new turns alone, even if they read like the last ones.
        afresh = protocol.keeps_history(step.request) and not failed
        asked = conversation.add_request(protocol.chat_messages(step.request), afresh=afresh)
        # Pinned text moves as the history is trimmed. New text only ever follows the newest message.
        newest = History(step.request).newest if asked and step.injections else INHERITED
        texts = {added.text for added in before.injections} if before else set()
        injected = [it for it in step.injections if it.text not in texts or INHERITED != it.after == newest]
        yield StepTurns(step, asked, injected, conversation.add_replies(step.response.replies))
        before = step


class _Conversation:
    """What a reader has been shown so far."""

    def __init__(self) -> None:
        self._seen: set[bytes] = set()
        self._asked: list[bytes] = []  # the last request, but for its system turns
        self._replied: list[bytes] = []
        self._parallel: dict[str, Call] = {}  # by id, the latest calls if they were several

    def add_request(self, messages: list[Json], *, afresh: bool) -> list[Said]:
        """The messages that are new."""
        turns = list(map(CHAT.turn, messages))
        marks = list(map(fingerprint, turns))
        spoken = [at for at, turn in enumerate(turns) if turn.role != "system"]
        asked = [marks[at] for at in spoken]
        known = next(
            (it for it in (self._asked + self._replied, self._asked) if asked[: len(it)] == it), None
        )
        if afresh or known is not None:
            new = set(spoken[0 if afresh else len(known or ()) :])
        else:  # trimmed, rewritten or another conversation, where only the end is certain to be new
            new = set(takewhile(lambda at: turns[at].role != "assistant", reversed(spoken)))
        said = [self._said(message, turn) for message, turn in zip(messages, turns, strict=True)]
        shown = [each for at, each in enumerate(said) if at in new or marks[at] not in self._seen]
        self._seen.update(marks)
        self._asked = asked
        return shown

    def add_replies(self, replies: list[Json]) -> list[Said]:
        turns = list(map(CHAT.turn, replies))
        self._replied = list(map(fingerprint, turns[:1]))
        self._seen.update(self._replied)
        return [self._said(reply, turn) for reply, turn in zip(replies, turns, strict=True)]

    def _said(self, message: Json, turn: Turn) -> Said:
        if turn.calls:
            by_id = {call.id: call for call in turn.calls}
            self._parallel = by_id if len(by_id) == len(turn.calls) > 1 else {}
        ran = tuple(map(as_call, provider_calls(message)))
        return Said(*turn, ran, self._parallel.get(str(message.get("tool_call_id"))))


class Prompt(NamedTuple):
    """What a step had to answer, in short. A situation runs its speakers together, for the embedder."""

    request: str  # the user's latest, but for a bare yes
    context: tuple[tuple[str, str], ...]  # each a label and a text


def prompt_of(step: Step) -> Prompt:
    history = History(step.request)
    if history.cue == OPENING or history.newest is None:
        return Prompt(history.situation, ())
    turns = history.turns[: history.newest + 1]
    question = history.last_echo.turn.text if history.last_echo else ""
    if history.cue != "user":
        since = takewhile(lambda turn: turn.role != "assistant", reversed(turns))
        results = "\n".join([turn.text for turn in since if turn.role == "tool"][::-1])
        context = [(f"{history.cue.removeprefix('tool:') or 'A tool'} returned", results or "nothing")]
    elif history.answer == "yes":
        context = [("Agent", question), ("User", turns[-1].text)]
    else:
        context = [("The agent had said", question)]
    return Prompt(next(history.requests(), ""), tuple(line for line in context if line[1]))


def result_of(run: Run | RunSummary, unanswered: Container[str] = ()) -> str:
    """`unanswered` is from `Summaries.unanswered`."""
    if run.id in unanswered:
        return "unanswered"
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
    for said in turns.asked:
        yield from _lines(f"result of {answered(said, turns)}" if said.answers else said.role, said)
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
    for reply in turns.replies:
        yield from _lines("reply", reply)
    for finding in step.findings or ():
        yield f"finding ({', '.join(filter(None, [finding.check, finding.tool]))})", finding.advice
    if step.response.error:
        yield "error", step.response.error
    if probe := step.probe:
        yield "probe", probe_in_words(probe)
        if len(probe.groups) > 1:
            yield from ((f"  {count}×", decision) for decision, count in competing(probe))


def answered(said: Said, turns: StepTurns) -> str:
    """The call that a result answers, with enough of its arguments to tell it from the others."""
    calls = [_call(each.answers) for each in turns.asked if each.answers]
    return shorten_among(_call(said.answers), calls, 80) if said.answers else ""


def _lines(label: str, said: Said) -> Iterator[tuple[str, str]]:
    yield from (("run by the provider", _call(call)) for call in said.ran)
    yield label, _text(said)


def _call(call: Call) -> str:
    return f"{call.name}({call.arguments})"


def _text(turn: Turn | Said) -> str:
    calls = map(_call, turn.calls)
    return "\n".join(filter(None, [turn.text, *calls, *("[attachment]" for _ in turn.media)]))
