"""Records a desk's traffic, runs one `learn` with default settings, and serves fresh tickets."""

import math
import random
from dataclasses import dataclass, field

from benchmarks.desk.world import Model, serve, ticket_id, tickets, told_to
from surefoot import Surefoot

REFUND, CREDIT = "refund_order", "issue_credit"
# By name: what the model gets wrong, and other arguments of `Desk`.
DESKS = {
    "gives credit for a refund": {"slips": {REFUND: (CREDIT, 0.35)}},
    "refunds what it should not": {"slips": {CREDIT: (REFUND, 0.35)}},
    "slips both ways": {"slips": {REFUND: (CREDIT, 0.3), CREDIT: (REFUND, 0.3)}},
    "results in words": {"slips": {REFUND: (CREDIT, 0.35)}, "in_words": True},
    "never slips": {},
    "stalls, and misreads the limit": {"slips": {REFUND: ("ask", 0.35)}, "leeway": 10},
    "ignores guidelines": {"slips": {REFUND: (CREDIT, 0.3), CREDIT: (REFUND, 0.3)}, "obeys": False},
}


@dataclass
class Served:
    runs: int = 0
    failed: int = 0
    guided: int = 0
    misled: int = 0  # wrong writes that a guideline asked for


@dataclass
class Desk:
    sf: Surefoot
    seed: int
    slips: dict = field(default_factory=dict)
    obeys: bool = True
    in_words: bool = False
    leeway: int = 0

    def __post_init__(self):
        self.model = Model(self.seed, {}, self.slips, self.obeys, self.leeway)
        self._complete = self.sf.wrap(self._reply)
        self._told, self._steps = {}, 0  # by ticket, since a probe may still be replaying an earlier one

    def record(self, count=600, graded=25):
        chosen = set(random.Random(self.seed).sample(range(count), graded))
        for number, ticket in enumerate(self._tickets(count)):
            with self.sf.run(id=f"{self.seed}-{ticket.id}") as run:
                write = serve(self._complete, ticket, in_words=self.in_words)
                if number in chosen:
                    run.outcome(passed=write == ticket.right())

    def serve(self, count, arm="guided", **agent):
        """Fresh tickets, which stay ungraded."""
        served = Served(count)
        for ticket in self._tickets(count):
            with self.sf.run(id=f"{self.seed}-{ticket.id}", arm=arm):
                write = serve(self._complete, ticket, in_words=self.in_words, **agent)
            wrong = write != ticket.right(agent.get("days", 30))
            told = self._told.get(ticket.id)
            served.failed += wrong
            served.guided += told is not None
            served.misled += wrong and self.obeys and write == told and write is not None
        return served

    def expected_failures(self, last):
        """Among the latest tickets, were there no guideline."""
        latest = list(self.model.known.values())[-last:]
        return sum(self._slip(each) if each.right() == each.right(30 + self.leeway) else 1 for each in latest)

    def true_agreement(self, samples=5):
        """What probes of every step so far would give on average, were only the actions compared."""
        flipping = list(map(self._slip, self.model.known.values()))
        lost = sum(
            math.comb(samples, n) * p**n * (1 - p) ** (samples - n) * min(n, samples - n) / samples
            for p in flipping
            for n in range(samples + 1)
        )
        return 1 - lost / self._steps

    def _slip(self, ticket):
        return self.slips.get(ticket.right(30 + self.leeway), (None, 0))[1]

    def _tickets(self, count):
        fresh = list(tickets(self.seed, count, first=len(self.model.known)))
        self.model.known.update({each.id: each for each in fresh})
        return fresh

    def _reply(self, **body):
        self._steps += 1
        if told := told_to(body["messages"]):
            self._told[ticket_id(body["messages"])] = told
        return {"choices": [{"index": 0, "message": self.model(body), "finish_reason": "stop"}]}
