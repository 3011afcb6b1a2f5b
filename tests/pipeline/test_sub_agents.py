"""A sub-agent's steps belong to its parent's run, and go by its own name."""

import json

import pytest

from surefoot.store import RunFilter
from tests.scripted import Model, asker
from tests.upstream import system, user

pytestmark = pytest.mark.slow

ASKED = "I was charged twice for my order"


@pytest.fixture
def guidelines(add_guideline):
    add_guideline("Apologise once.", ASKED, "--agent", "desk")
    add_guideline("Read the invoice first.", ASKED, "--agent", "billing")


def given(messages):
    return [word for word in ("Apologise", "invoice") if word in json.dumps(messages)]


def test_each_gets_its_own_guidelines_though_asked_the_same(guidelines, open_surefoot, recorded):
    model = Model()
    ask = asker(sf := open_surefoot(), model)
    with sf.run(agent="desk") as run:
        first = ask(system("Desk"), user(ASKED))
        with sf.run(id=run.id, agent="billing"), sf.run(id=run.id):
            reply = ask(system("Billing"), user(ASKED))
        ask(system("Desk"), user(ASKED), first, user("And now?"))
    sf.close()
    with (restarted := open_surefoot()).run(id=run.id, agent="billing"):
        asker(restarted, model)(system("Billing"), user(ASKED), reply, user("Go on."))

    assert list(map(given, model.seen)) == [["Apologise"], ["invoice"]] * 2
    [found] = recorded(restarted)
    assert (found.run.agent, [step.agent for step in found.steps]) == ("desk", [None, "billing"] * 2)
    assert [step.parent for step in found.steps[2:]] == [step.id for step in found.steps[:2]]


def test_steps_are_chosen_by_their_own_agent_and_keep_it_in_an_export(sf, recorded, store, cli, tmp_path):
    ask = asker(sf, Model())
    with sf.run(agent="desk") as run:
        ask(user("hello"))
        with sf.run(id=run.id, agent="billing"):
            ask(user(ASKED))
    [found] = recorded(sf)

    for agent, step in zip(("desk", "billing"), found.steps, strict=True):
        assert store.steps.unprobed(RunFilter(agent=agent)) == [step.id]
    assert "Step 2: agent billing" in cli("runs", "show", run.id).out
    (file := tmp_path / "runs.jsonl").write_text(cli("export").out)
    cli("import", file, "--data", tmp_path / "other")
    copy = json.loads(cli("export", "--data", tmp_path / "other").out)
    assert [step["agent"] for step in copy["steps"]] == [None, "billing"]


def test_an_eval_guides_sub_agents(guidelines, sf):
    model = Model()

    def agent(question):
        with sf.run(agent="billing"):
            return asker(sf, model)(user(question))["content"]

    sf.evaluate([{"id": "t", "input": ASKED, "expected": "ok"}], agent, k=1, arms=["guided"])
    assert list(map(given, model.seen)) == [["invoice"]]
