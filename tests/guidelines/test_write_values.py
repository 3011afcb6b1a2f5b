"""Writes that a decision tree cannot bound: the slip is in an amount, or the facts are out of sight."""

import itertools
import json
import re

import pytest

from tests.scripted import Model, asker
from tests.upstream import calls, system, user


def conversation(booking, haul="short"):
    result = {"role": "tool", "tool_call_id": "call_1", "content": json.dumps({"flight": {"haul": haul}})}
    request = user(f"The flight of booking B{booking} was late")
    return [system("Pay 250, or 600 for a long haul."), request, calls("get_flight"), result]


@pytest.fixture
def sf(open_surefoot, upstream):
    return open_surefoot(upstream=upstream.url, probe={"rate": 0, "concurrency": 1})


@pytest.fixture
def airline(sf, upstream):
    """Five bookings pass. The model wavers on the first, and with any guideline pays 250."""
    wavering = itertools.cycle([250, 600])

    def script(body):
        sent = str(body["messages"])
        steady = "<guidelines>" in sent or not re.search(r"\bB100\b", sent)
        return calls("pay_cash", amount=250 if steady else next(wavering))

    def run(booking, haul="short", passed=None):
        model = Model(lambda messages: calls("pay_cash", amount=250))
        with sf.run() as attempt:
            asker(sf, model)(*conversation(booking, haul))
            if passed:
                attempt.outcome(passed=True)
        return "<guidelines>" in str(model.seen)

    upstream.script = script
    for booking in range(100, 105):
        run(booking, passed=True)
    return run


def test_an_amount_is_not_learned_from_a_task_that_came_once(airline, sf):
    done = sf.learn()
    assert (done["steps"], done["spent"]["calls"]) == ({"values": 1}, done["estimate"]["calls"])


def test_an_amount_learned_from_a_repeated_task_holds_only_for_its_facts(airline, sf):
    airline(100, passed=True)
    assert len(sf.learn()["learned"]) == 1
    assert [airline(100, haul) for haul in ("short", "long")] == [True, False]


def test_nothing_is_learned_about_a_write_whose_facts_the_provider_keeps(airline, sf, monkeypatch):
    # The scripted server speaks only chat completions, which always show their history.
    monkeypatch.setattr("surefoot.protocols.base.Protocol.hides_history", lambda *_: True)
    airline(100, passed=True)
    assert sf.learn()["steps"] == {"hidden": 2}
