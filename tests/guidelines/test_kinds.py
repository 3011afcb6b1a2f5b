"""A kind of guideline is one module and one line in `KINDS`."""

import sys
from types import SimpleNamespace

from surefoot.kinds import KINDS, Kind
from surefoot.learning import loop
from surefoot.learning.evidence import source_of
from surefoot.learning.kinds.base import BaseLearner
from surefoot.learning.trial import Trial
from surefoot.records import Guideline, Situation
from tests.guidelines.conftest import LATE, RIGHT


class Reminder(BaseLearner):
    def learn(self, step, provider, earlier):
        source = source_of(step, self.store.runs.get(step.run_id))
        guideline = Guideline("Refund.", [Situation(LATE)], form="reminder", verified=True, sources=[source])
        trial = Trial(self.prober, provider, step, RIGHT)
        return self.admit(guideline, trial) if trial.helps(guideline) else None

    def recheck(self, guideline):
        return "It is out of date."


def test_a_new_kind_is_learned_injected_shown_and_rechecked(world, learn, cli, monkeypatch):
    kind = Kind("a reminder", "reminders")
    monkeypatch.setitem(sys.modules, "surefoot.learning.kinds.reminders", SimpleNamespace(Learner=Reminder))
    monkeypatch.setitem(KINDS, "reminder", kind)
    monkeypatch.setattr(loop, "KINDS", {"reminder": kind} | KINDS)  # listed first
    world.record(RIGHT, passed=True)

    [guideline] = learn()["learned"]
    assert guideline["form"] == "reminder"
    assert world.is_guided(LATE)
    assert "a reminder, system placement" in cli("guidelines", "show", guideline["id"]).out
    assert [each["reason"] for each in learn()["retired"]] == ["It is out of date."]


def test_a_kind_from_a_later_release_is_still_injected(world, store):
    store.guidelines.save(Guideline("Refund.", [Situation(LATE)], status="active", form="new", verified=True))
    assert world.is_guided(LATE)
