import itertools

import pytest

from tests.scripted import Model, asker
from tests.upstream import calls, system, user

LATE = "My parcel is late and I want my money back"
ALSO_LATE = [
    "My order was delivered late, please refund me",
    "The package came late so I would like a refund",
    "This parcel arrived late. Can I have my money back?",
    "Late parcel again, I expect my money back",
]
RIGHT, WRONG = calls("refund"), calls("escalate")


class World:
    """A model that wavers on one request, and the means to record runs of it."""

    def __init__(self, sf, upstream, monkeypatch):
        monkeypatch.setenv("SUREFOOT_STEADY__READS", '["refund", "escalate"]')
        self.sf, self._monkeypatch = sf, monkeypatch
        self.obeys = lambda sent: "<guidelines>" in sent
        self.author = {
            "advise": "When a parcel is late, read the refund rule again.",
            "write": "When it is late, refund.",
        }
        self._wavering = itertools.cycle([RIGHT, WRONG])
        upstream.script = self._answer

    def _answer(self, body):
        sent = str(body["messages"])
        if "<conversation>" in sent:
            return self.author["advise" if "<decisions>" in sent else "write"]
        if ("<guidelines>" in sent and self.obeys(sent)) or any(text in sent for text in ALSO_LATE):
            return RIGHT
        return next(self._wavering) if LATE in sent else calls("track")

    def record(self, reply, passed, text=LATE):
        with self.sf.run(task=text, arm="control") as run:
            asker(self.sf, Model(lambda messages: reply))(system("Refund late parcels."), user(text))
            if passed is not None:
                run.outcome(passed=passed)
        self.sf.close()
        return run.id

    def refunds_are_writes(self):
        """Then a guideline needs steps nearby that it leaves as they are, so four are recorded."""
        self._monkeypatch.delenv("SUREFOOT_STEADY__READS")
        for text in ALSO_LATE:
            self.record(RIGHT, passed=None, text=text)

    def is_guided(self, text, **labels):
        model = Model()
        with self.sf.run(**labels):
            asker(self.sf, model)(system("Refund late parcels."), user(text))
        self.sf.close()  # or a later command might or might not see this run
        return "<guidelines>" in str(model.seen)


@pytest.fixture
def world(sf, upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    monkeypatch.setenv("SUREFOOT_PROBE__CONCURRENCY", "1")  # the scripts take turns
    return World(sf, upstream, monkeypatch)


@pytest.fixture
def learn(cli):
    def run(*options):
        assert cli("analyze").code == 0
        return cli("learn", "--json", *options).json

    return run
