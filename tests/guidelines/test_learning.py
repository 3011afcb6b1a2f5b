import itertools
import random
from contextlib import closing

import pytest

from tests.guidelines.conftest import LATE, RIGHT, WRONG
from tests.scripted import Model, asker
from tests.upstream import Refuse, Upstream, calls, system, user

ALIKE = "The parcel came late, so please give my money back"
TRACKING = "My parcel is late and I want to know where it is"


def test_a_step_that_happened_to_go_right_gives_a_tried_guideline(world, learn, cli):
    run = world.record(RIGHT, passed=True)
    [guideline] = learn()["learned"]

    assert (guideline["status"], guideline["verified"], guideline["form"]) == ("active", True, "evidence")
    assert guideline["decision"] == RIGHT
    assert [source["run"] for source in guideline["sources"]] == [run]
    [attempt] = guideline["trial"]["attempts"]
    assert (attempt["baseline"], attempt["guided"]) == (
        {"hits": 5, "samples": 10},
        {"hits": 10, "samples": 10},
    )
    assert world.is_guided(ALIKE)
    assert not world.is_guided("What is the capital of Peru?")
    assert "5 of 10 samples without it, 10 of 10 with it" in cli("guidelines", "show", guideline["id"]).out


def test_learning_again_spends_and_adds_nothing(world, learn, cli):
    for _ in range(3):
        world.record(RIGHT, passed=True)
    assert learn()["steps"] == {"learned": 1, "known": 2}
    again = learn()
    assert (again["steps"], again["spent"]["calls"]) == ({"known": 3}, 0)
    assert [len(each["sources"]) for each in cli("guidelines", "list", "--json").json] == [3]


def test_the_passing_decision_is_favoured_over_the_common_one(world, learn):
    for _ in range(4):
        world.record(WRONG, passed=False)
    world.record(RIGHT, passed=True)
    assert [guideline["decision"] for guideline in learn()["learned"]] == [RIGHT]


def test_nothing_is_learned_where_every_decision_passes(world, learn):
    world.record(RIGHT, passed=True)
    world.record(WRONG, passed=True)
    assert learn()["steps"] == {"all_pass": 2}


def test_nothing_is_learned_where_every_decision_fails(world, learn):
    world.record(RIGHT, passed=False)
    world.record(WRONG, passed=False)
    assert learn()["steps"] == {"only_failing": 2}


def test_advice_cannot_favour_a_decision_that_only_failed(world, learn):
    world.refunds_are_writes()
    world.record(RIGHT, passed=False)
    assert learn()["steps"] == {"only_failing": 1}


def test_one_run_with_no_outcome_gives_a_guideline_that_needs_a_control_arm(world, learn, cli):
    world.refunds_are_writes()
    world.record(WRONG, passed=None)
    [guideline] = learn()["learned"]

    assert (guideline["form"], guideline["text"]) == ("advice", world.author["advise"])
    assert (guideline["decision"], guideline["verified"]) == (RIGHT, False)
    assert not world.is_guided(ALIKE)
    assert world.is_guided(ALIKE, arm="guided")
    cli("guidelines", "approve", guideline["id"])
    assert world.is_guided(ALIKE)


def test_advice_that_steadies_nothing_is_rejected(world, learn):
    world.refunds_are_writes()
    world.obeys = lambda sent: False
    world.record(RIGHT, passed=None)
    assert learn()["steps"] == {"rejected": 1}


def test_without_advice_nothing_is_learned(world, learn):
    world.refunds_are_writes()
    world.author["advise"] = ""
    world.record(RIGHT, passed=None)
    assert learn()["steps"] == {"undecided": 1}


def test_a_guideline_that_does_not_help_is_rejected(world, learn, cli):
    world.obeys = lambda sent: False
    world.record(RIGHT, passed=True)
    assert learn()["steps"] == {"rejected": 1}
    [guideline] = cli("guidelines", "list", "--json").json
    tried = [(attempt["form"], attempt["placement"]) for attempt in guideline["trial"]["attempts"]]
    assert tried == list(itertools.product(["evidence", "written"], ["system", "step"]))
    assert not world.is_guided(LATE)


@pytest.mark.slow
def test_chance_seldom_passes_a_trial(world, learn, upstream):
    coin = random.Random(1)
    usual = upstream.script
    upstream.script = lambda body: (
        usual(body) if "<conversation>" in str(body) else RIGHT if coin.random() < 0.7 else WRONG
    )
    for number in range(30):
        world.record(RIGHT, passed=True, text=f"request {number}")
    steps = learn("--max-calls", 100_000)["steps"]
    assert steps["rejected"] >= 15
    assert "learned" not in steps


def test_the_trial_chooses_the_form_and_the_placement(world, learn, upstream, monkeypatch):
    monkeypatch.setenv("SUREFOOT_LEARN__MODEL", "author")
    world.obeys = lambda sent: f"{LATE}\\n\\n<guidelines>\\n- When it is late" in sent
    world.record(RIGHT, passed=True)
    [guideline] = learn()["learned"]
    assert (guideline["text"], guideline["placement"]) == ("When it is late, refund.", "step")
    assert [body["model"] for body in upstream.requests if "<conversation>" in str(body)] == ["author"]


def test_it_does_not_match_steps_that_went_well_otherwise(world, learn):
    world.record(RIGHT, passed=True)
    learn()
    assert world.is_guided(TRACKING)

    world.record(calls("track"), passed=True, text=TRACKING)
    learn()
    assert not world.is_guided(TRACKING)
    assert not world.is_guided("The parcel is late, where is it now?")
    assert world.is_guided(ALIKE)


def test_a_later_step_gets_its_guideline_beside_it(world, learn, sf):
    def attempt(arm):
        model = Model(lambda messages: calls("read_ticket") if len(messages) == 1 else RIGHT)
        with sf.run(task="t", arm=arm) as run:
            ask, result = asker(sf, model), {"role": "tool", "tool_call_id": "call_1", "content": LATE}
            ask(user("Next ticket"), ask(user("Next ticket")), result)
            run.outcome(passed=True)
        return ["<guidelines>" in str(message) for message in model.seen[1]]

    attempt("control")
    assert ("tool:read_ticket", "step") in [(each["cue"], each["placement"]) for each in learn()["learned"]]
    assert attempt("guided") == [False, False, True]


def test_a_trial_cut_short_leaves_nothing_active_and_can_be_resumed(world, learn, cli, upstream):
    world.record(RIGHT, passed=True)
    assert learn("--max-calls", 15)["left"] == 1
    working = upstream.script

    def refuse(body):
        raise Refuse(503)

    upstream.script = refuse
    assert cli("learn").code == 2
    assert cli("guidelines", "list", "--json").json == []
    upstream.script = working
    assert len(learn()["learned"]) == 1


@pytest.mark.slow
def test_learning_in_the_background(world, open_surefoot, upstream):
    with open_surefoot(probe={"rate": 1}, learn={"auto": True}) as sf, sf.run(task="t") as run:
        arguments = upstream.litellm | {"model": "openai/m"}
        sf.completion(messages=[system("Refund late parcels."), user(LATE)], **arguments)
        run.outcome(passed=True)
    assert world.is_guided(ALIKE)


def test_a_retired_guideline_does_not_come_back_under_another_id(world, learn, cli):
    world.record(RIGHT, passed=True, text=f"{LATE}, order 11111")
    cli("guidelines", "retire", learn()["learned"][0]["id"])
    world.record(RIGHT, passed=True, text=f"{LATE}, order 22222")
    assert learn()["steps"] == {"known": 2}


def test_a_question_that_led_nowhere_is_paid_for_again_only_on_new_outcomes(world, learn, sf):
    world.refunds_are_writes()
    world.author["advise"] = ""
    run = world.record(RIGHT, passed=None)
    assert [learn()["spent"]["calls"] for _ in range(4)] == [1, 1, 1, 0]
    sf.outcome(run, passed=True)
    assert learn()["steps"] == {"learned": 1}


def test_a_neighbour_that_went_to_another_address_is_not_replayed_here(world, learn, sf, upstream):
    world.record(RIGHT, passed=True)
    with closing(Upstream()) as theirs:
        with sf.run(task="theirs") as run:
            sf.wrap(Model(lambda messages: RIGHT))(
                model="openai/m", messages=[user(ALIKE)], api_base=theirs.url, api_key="k"
            )
            run.outcome(passed=True)
        sf.close()
        assert learn("--task", LATE)["learned"][0]["trial"]["neighbours"] == []
    assert ALIKE not in str(upstream.requests)
