"""A guideline after it has become active."""

import random
from contextlib import closing

import pytest

from tests.guidelines.conftest import LATE, RIGHT
from tests.scripted import Model, asker
from tests.upstream import Upstream, system, user


@pytest.fixture
def traffic(open_surefoot):
    """A/B runs of one request that pass at one rate with a guideline and at another without."""

    def send(runs, *, guided, control):
        chance = random.Random(0)
        with open_surefoot(inject={"mode": "ab"}) as sf:
            for number in range(runs):
                model = Model()
                with sf.run(id=f"run-{number}", task=f"task-{number}") as run:
                    asker(sf, model)(system("Refund late parcels."), user(LATE))
                    run.outcome(
                        passed=chance.random() < (guided if "<guidelines>" in str(model.seen) else control)
                    )

    return send


@pytest.fixture
def learned(world, learn):
    world.record(RIGHT, passed=True)
    return learn()["learned"][0]["id"]


@pytest.fixture
def show(cli):
    return lambda name: cli("guidelines", "show", name, "--json").json


@pytest.mark.slow
def test_a_harmful_guideline_is_retired_without_being_asked(learned, traffic, show, world):
    traffic(120, guided=0.1, control=0.9)
    assert (show(learned)["status"], show(learned)["harmful"]) == ("retired", True)
    assert not world.is_guided(LATE)


@pytest.mark.slow
def test_a_helpful_one_is_measured_on_both_arms_and_kept(learned, traffic, show):
    traffic(120, guided=0.95, control=0.3)
    effect = show(learned)["effect"]
    assert (effect["control_runs"] + effect["guided_runs"], effect["verdict"]) == (120, "helps")
    assert effect["low"] < 0.65 < effect["high"]
    assert show(learned)["status"] == "active"


@pytest.mark.slow
def test_one_added_by_hand_is_only_flagged(add_guideline, traffic, cli):
    add_guideline("Escalate.", LATE)
    traffic(120, guided=0.1, control=0.9)
    assert "active, flagged as harmful" in cli("guidelines", "list").out


def test_it_says_what_it_cannot_tell_yet(add_guideline, traffic, cli):
    first, second = add_guideline("Apologise.", LATE), add_guideline("Look up the courier.", LATE)
    assert "Not measured yet" in cli("guidelines", "show", first).out
    traffic(20, guided=0.6, control=0.5)
    shown = cli("guidelines", "show", first).out
    assert f"cannot be told apart from {second}" in shown
    assert "A verdict needs about" in shown


def test_edits_make_versions_and_a_run_records_the_one_it_saw(add_guideline, sf, cli, show, recorded):
    name = add_guideline("First.", LATE)
    asker(sf, Model())(user(LATE))
    cli("guidelines", "edit", name, "--text", "Second.")
    cli("guidelines", "approve", name)
    asker(sf, Model())(user(LATE))
    assert [(each["version"], each["text"]) for each in show(name)["versions"]] == [
        (1, "First."),
        (2, "Second."),
    ]
    assert [each.steps[0].injections[0].versions for each in recorded(sf)] == [(1,), (2,)]


def test_contradicting_guidelines_stay_apart_and_never_meet(add_guideline, sf):
    add_guideline("Always confirm before refunding.", LATE)
    add_guideline("Never confirm before refunding.", "a late parcel")
    add_guideline("Thank the customer for waiting.", "a late parcel")
    model = Model()
    asker(sf, model)(user(LATE))
    lines = model.seen[0][0]["content"].splitlines()[1:-3]
    assert lines == ["- Always confirm before refunding.", "- Thank the customer for waiting."]


def test_the_same_text_added_twice_is_one_guideline(add_guideline, show):
    [name] = {add_guideline("Ask for a receipt.", when) for when in (LATE, "a warranty claim")}
    assert show(name)["when"] == [LATE, "a warranty claim"]


@pytest.mark.parametrize("through", ["python", "table"])
def test_a_changed_outcome_rechecks_what_was_learned_from_the_run(learned, show, sf, cli, tmp_path, through):
    run = show(learned)["sources"][0]["run"]
    if through == "python":
        sf.outcome(run, passed=False)
        sf.close()
    else:
        (tmp_path / "late.csv").write_text(f"run,passed\n{run},false\n")
        assert f"Retired {learned}" in cli("outcomes", "late.csv").err
    assert show(learned)["status"] == "retired"


def test_a_late_pass_verifies_a_guideline(world, learn, sf):
    world.refunds_are_writes()
    run = world.record(RIGHT, passed=None)
    learn()
    sf.outcome(run, passed=True)
    sf.close()
    assert world.is_guided(LATE)


@pytest.mark.parametrize("change", [{"model": "newer"}, {"prompt": "Refund late parcels politely."}])
@pytest.mark.parametrize("still_helps", [True, False])
def test_a_new_model_or_prompt_means_a_new_trial(
    learned, world, sf, cli, show, upstream, change, still_helps
):
    model, prompt = change.get("model", "m"), change.get("prompt", "Refund late parcels.")
    agent = Model()
    sf.wrap(agent)(model=model, messages=[system(prompt), user(LATE)])
    sf.close()
    assert ("<guidelines>" in str(agent.seen)) == ("model" not in change)
    world.obeys = lambda sent: still_helps
    upstream.requests.clear()

    assert cli("learn", "--json").json["retried"] == [learned]
    assert all(body["model"] == model and prompt in str(body) for body in upstream.requests)
    assert show(learned)["status"] == ("active" if still_helps else "retired")
    assert cli("learn", "--json").json["retried"] == []
    assert world.is_guided(LATE) == still_helps  # after a rollback


def test_sources_do_not_follow_the_agent_to_another_provider(learned, sf, cli):
    with closing(Upstream()) as theirs:
        asked = [system("Refund late parcels."), user("Where is my parcel?")]
        sf.completion(model="openai/newer", messages=asked, api_base=theirs.url, api_key="k")
        sf.close()
        result = cli("learn", "--json")
    assert (result.json["retried"], LATE in str(theirs.requests)) == ([], False)


def test_a_guideline_that_waits_for_a_new_trial_is_reported(learned, sf, cli):
    def warnings():
        notes = cli("report").out.partition("Warning:")[2]  # a decision point names its guideline too
        return [learned in said for said in (notes, cli("doctor").out)]

    assert warnings() == [False, False]
    sf.wrap(Model())(model="newer", messages=[system("Refund late parcels."), user(LATE)])
    sf.close()
    assert warnings() == [True, True]
    cli("learn")
    assert warnings() == [False, False]


def test_a_clock_in_the_prompt_is_no_change(world, learn, sf):
    for hour in (9, 10):
        with sf.run(task="t", arm="control") as run:
            asker(sf, Model(lambda messages: RIGHT))(system(f"It is {hour}:00."), user(LATE))
            run.outcome(passed=True)
        assert learn()["retried"] == []
