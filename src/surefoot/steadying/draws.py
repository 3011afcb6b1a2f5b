"""Chooses which of the model's replies the agent gets: a repair after a finding, then a vote.

Nothing here calls a model. `Steadier.next` says what to draw, and the pipeline draws it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, NamedTuple, TypeVar

from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import read_decision
from surefoot.probing.sampling import is_cut_off, temperature_of
from surefoot.protocols.bodies import sent_params
from surefoot.protocols.values import as_object
from surefoot.records import Finding, Json, Request, Response, Steadied, Usage
from surefoot.steadying.checks import Checker, schema

T = TypeVar("T")


@dataclass(slots=True, eq=False)
class Draw(Generic[T]):
    """One sample. `result` is what the agent gets if it is chosen, and None where the call failed."""

    result: T | None
    response: Response
    advice: str | None = None  # that it was drawn with
    findings: tuple[Finding, ...] = field(default=(), init=False)

    @property
    def reply(self) -> Json | None:
        answered = self.response.status == "ok" and len(self.response.replies) == 1
        return self.response.replies[0] if answered else None

    @property
    def is_clean(self) -> bool:
        """Whether it may stand in for another reply."""
        usable = self.reply is not None and not is_cut_off(self.response) and read_decision(self.reply)
        return bool(usable) and not self.findings and not self.response.replayed


class Order(NamedTuple):
    """How many samples to draw at once, and with what advice after the newest message."""

    samples: int
    advice: str | None


class Steadier(Generic[T]):
    """One step's draws. `chosen` is the reply to hand over if nothing more is drawn."""

    def __init__(self, request: Request, checker: Checker, comparer: Comparer, first: Draw[T]) -> None:
        self._settings = checker.settings
        self._checker = checker
        self._comparer = comparer.at(request)
        self._context = checker.context(request)
        self._is_greedy = temperature_of(request) == 0
        self.draws = [first]
        self.chosen = first
        self.voters: list[Draw[T]] = []  # the samples of one prompt, once a vote has begun
        self._checked = 0
        self._finding: Finding | None = None  # that a repair is under way for

    def next(self) -> Order | None:
        """Check what has been added to `draws`, and say what to draw next. None ends the step."""
        new, self._checked = self.draws[self._checked :], len(self.draws)
        for draw in new:
            draw.findings = self._checker.findings(self._context, draw.reply) if draw.reply else ()
        order = self._vote(new) if self.voters else self._repair(new[-1])
        left = self._settings.max_samples - len(self.draws)
        cached = any(draw.response.replayed for draw in new if draw is not self.draws[0])
        if order is None or left < 1 or cached or any(draw.reply is None for draw in new):
            return None
        return order._replace(samples=min(order.samples, left))

    def record(self) -> Steadied:
        others = [
            {
                "reply": draw.reply,
                "findings": list(dict.fromkeys(finding.check for finding in draw.findings)),
                "advice": draw.advice,
                "error": draw.response.error,
            }
            for draw in self.draws
            if draw is not self.chosen
        ]
        checks = dict.fromkeys(finding.check for draw in self.draws for finding in draw.findings)
        changed = self.chosen is not self.draws[0]
        return Steadied(len(self.draws), list(checks), changed, self.chosen.advice, others)

    def with_all_costs(self, response: Response) -> Response:
        """The chosen reply's record, with the tokens and cost of every draw."""
        others = [draw.response for draw in self.draws if draw is not self.chosen]
        # The agent may have left before the end of a reply that was drawn whole.
        own = response if response.usage or response.cost else self.chosen.response
        billed = [own, *(each for each in others if each.status == "ok" or each.usage)]
        usages, costs = [each.usage for each in billed if each.usage], [each.cost for each in billed]
        usage = Usage(
            *(sum(getattr(each, name) for each in usages) for name in ("input", "output", "cached"))
        )
        return replace(
            response,
            usage=usage if len(usages) == len(billed) else None,
            cost=None if None in costs else sum(filter(None, costs)),
        )

    def _repair(self, latest: Draw[T]) -> Order | None:
        if self._settings.checks and latest.findings:
            self._finding = latest.findings[0]
        if self._finding and not self._is_repaired(latest, self._finding):
            advice = None if self._cannot_be_repaired(latest, self._finding) else self._advice(self._finding)
            return None if advice is None else Order(1, advice)
        self.chosen = latest
        return self._vote([latest]) if latest.reply and self._needs_vote(latest.reply) else None

    def _is_repaired(self, draw: Draw[T], finding: Finding) -> bool:
        return draw.is_clean and bool(not finding.needs_call or self._context.actions(draw.reply or {}))

    def _cannot_be_repaired(self, draw: Draw[T], finding: Finding) -> bool:
        """No advice helps arguments cut off at the token limit, or a request that forces another tool."""
        if finding.check == schema.NAME:
            return is_cut_off(draw.response)
        choice = as_object(sent_params(self._context.request).get("tool_choice"))
        forced = (as_object(choice.get("function")) or choice).get("name")
        return bool(finding.source and forced and forced != finding.source)

    def _advice(self, finding: Finding) -> str | None:
        """For one finding alone, as one instruction is followed better than five. Wordings take turns."""
        tried = [draw.advice for draw in self.draws]
        advice = min(filter(None, (finding.advice, finding.procedure)), key=tried.count)
        # At temperature 0, the same prompt would bring the same reply.
        return None if self._is_greedy and advice in tried else advice

    def _needs_vote(self, reply: Json) -> bool:
        if self._settings.vote != "writes":
            return self._settings.vote == "all"
        decision = read_decision(reply)
        if decision is None or decision.kind != "calls":
            # Code may do anything, but in an agent that has tools it is only shown to someone.
            return decision is not None and decision.kind == "code" and not self._context.tools
        return any(self._context.is_write(call.name) for call in decision.calls)

    def _vote(self, new: Sequence[Draw[T]]) -> Order | None:
        """Asks for no more samples than could end the vote, so none is drawn in vain."""
        self.voters += new
        clean = [draw for draw in self.voters if draw.is_clean]
        groups = self._comparer.compare([draw.reply or {} for draw in clean]).groups
        if groups:
            self.chosen = clean[groups[0][0]]  # of tied decisions, the one drawn first
        first, second, *_ = *map(len, groups), 0, 0
        missing = self._settings.lead - (first - second)
        return Order(missing, self.voters[0].advice) if missing > 0 else None
