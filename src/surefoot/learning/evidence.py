"""What the recorded runs say about the decisions that compete at a step."""

from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

from surefoot import jsonio
from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import Decision, read_decision
from surefoot.decisions.masking import Masker
from surefoot.divergence.transfer import Fork, fits
from surefoot.guidelines.agent_version import version_of
from surefoot.protocols.history import History
from surefoot.records import Json, Run, Step, Trajectory


@dataclass(slots=True)
class Option:
    """One of the competing decisions, and how the runs that made it ended."""

    reply: Json
    decision: Decision
    passed: int = 0
    failed: int = 0

    @property
    def only_failed(self) -> bool:
        return self.failed > 0 and self.passed == 0

    @property
    def pass_rate(self) -> float:
        return self.passed / (self.passed + self.failed) if self.passed else 0.0


@dataclass(slots=True)
class Flip:
    run: Run
    step: Step
    history: History
    options: list[Option]
    masker: Masker

    @property
    def source(self) -> Json:
        return source_of(self.step, self.run)

    def question(self, author: str | None) -> bytes:
        """Identifies what learning would be asked here: the step, its model, and what outcomes say of it."""
        graded = sorted(
            (each.decision.describe(), each.only_failed) for each in self.options if each.passed + each.failed
        )
        where = self.run.agent, self.run.task, self.history.key.hex()
        asked = [*where, tuple(version_of(self.step)), author, graded]
        return sha256(jsonio.dumps(asked)).digest()[:16]

    @property
    def all_pass(self) -> bool:
        """No decision does clearly worse. One pass does not clear a decision that often fails."""
        best = max(option.pass_rate for option in self.options)
        return best > 0 and all(option.pass_rate > best / 2 for option in self.options)

    @property
    def proven(self) -> Option | None:
        """The decision with the best record in passing runs. One lucky pass does not beat a long record."""
        passing = [option for option in self.options if option.passed]
        return max(
            passing, key=lambda each: (each.passed + 1) / (each.passed + each.failed + 2), default=None
        )

    def favours(self, preferred: Option, reply: Json, comparer: Comparer) -> bool:
        """Whether a reply to another request decides as `preferred` does, its own ids and amounts aside."""
        other = read_decision(reply)
        if other is not None and other.tools and other.tools == preferred.decision.tools:
            others = [option for option in self.options if option is not preferred]
            if all(option.decision.tools != other.tools for option in others):
                return True
            action = self.masker.decision(preferred.decision)
            if all(self.masker.decision(option.decision) != action for option in others):
                return self.masker.decision(other) == action
        return comparer.at(self.step.request).same(preferred.reply, reply)


def source_of(step: Step, run: Run | None) -> Json:
    """An entry of a guideline's `sources`."""
    return {"run": step.run_id, "step": step.id, "task": run and run.task}


def weigh(
    run: Run, step: Step, peers: list[Trajectory], comparer: Comparer, forks: Sequence[Fork] = ()
) -> Flip:
    """Gather a step's decisions: its own, its probe's, and those of its task's runs at the same point.

    `forks` are where the task's runs part. If the step is one, the others are that same point.
    """
    history = History(step.request)
    replies: list[tuple[Json, bool | None, bool]] = [(reply, run.passed, True) for reply in _answer(step)]
    replies += [(sample, None, True) for sample in (step.probe.samples if step.probe else ())]
    here = next((fork for fork in forks if fork.step.id == step.id), None)
    aligned = {
        fork.step.run_id: (fork.reply, fork.passed, fits(fork, here))
        for fork in forks
        if here and fork is not here
    }
    for peer in peers:
        if peer.run.id != run.id and (found := _same_point(step, history, peer)):
            twin, identical = found
            if identical:
                aligned.pop(peer.run.id, None)
            if peer.run.id not in aligned:
                replies += [(reply, peer.run.passed, identical) for reply in _answer(twin)]
    replies += aligned.values()
    options = []
    for group in comparer.at(step.request).compare([reply for reply, _, _ in replies]).groups:
        members = [replies[index] for index in group]
        # A decision made only in other words or on other data votes, but cannot be replayed here.
        candidates = [(reply, passed) for reply, passed, fits_here in members if fits_here]
        if candidates:
            reply = next((reply for reply, passed in candidates if passed), candidates[0][0])
            results = [passed for _, passed, _ in members]
            if decision := read_decision(reply):
                options.append(Option(reply, decision, results.count(True), results.count(False)))
    return Flip(run, step, history, options, Masker(step.request))


def _answer(step: Step) -> list[Json]:
    """With several choices, there is no telling which one the agent went on with."""
    response = step.response
    return response.replies if response.status == "ok" and len(response.replies) == 1 else []


def _same_point(step: Step, history: History, peer: Trajectory) -> tuple[Step, bool] | None:
    """The peer's step that came after the same actions, and whether it was asked in the very same words."""
    path, found = _path(history), None
    for other in peer.steps:
        if _answer(other) and abs(len(other.request.messages) - len(step.request.messages)) <= len(path):
            theirs = History(other.request)
            if _path(theirs) == path and theirs.previous_response == history.previous_response:
                if _words(theirs) == _words(history):
                    return other, True
                found = found or (other, False)
    return found


def _path(history: History) -> list[list[str]]:
    return [sorted(call.name for call in echo.turn.calls) for echo in history.echoes()]


def _words(history: History) -> list[object]:
    turns = (turn for turn in history.turns if turn.role != "system")
    return [(turn.text, turn.media, [call[1:] for call in turn.calls]) for turn in turns]
